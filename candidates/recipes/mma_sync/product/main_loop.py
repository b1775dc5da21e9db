"""The main loop of a product.

Tiles of both inputs flow through stage buffers, some steps ahead of the warps that multiply them.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import nvvm

from candidates.recipes.geometry import CHUNK_BYTES, result_pitch
from candidates.recipes.geometry.iterators import ReadOrder, stage_shape
from candidates.recipes.geometry.product import Input, ProductGeometry
from candidates.recipes.kernel import emit
from candidates.recipes.kernel.copies import Copy, Gather, GlobalMemory, ShiftingCopy, split_offset
from candidates.recipes.kernel.emit import ZERO, Index, Threads
from candidates.recipes.kernel.functions import product_function
from candidates.recipes.kernel.shared_memory import SharedMemory, StageBuffer, StageShape
from candidates.recipes.mma_sync.fragments import MATRIX, Accumulator, Fragments, Share
from candidates.recipes.mma_sync.instructions import copy_async, multiply_add
from candidates.recipes.mma_sync.product.recipe import ProductRecipe, Schedule, Tail
from candidates.recipes.mma_sync.tensor_cores import (
    MMA_COLUMNS,
    MMA_ROWS,
    TENSOR_CORES,
    WARP_SIZE,
    Cache,
)


def build_main_loop(name: str, geometry: ProductGeometry, recipe: ProductRecipe) -> ir.Operation:
    def stages(source: Input) -> StageShape:
        access, size = source.route.access, geometry.element_bytes
        shape = stage_shape(access, source.extent, recipe.tile_k, size)
        return StageShape(recipe.stages, *shape, source.element_type)

    def multiply(tiles: Sequence[ir.Value], start: ir.Value) -> ir.Value:
        threads, copies = Threads(recipe.threads), list[Copy]()
        result_shape = geometry.rows.extent, result_pitch(geometry.columns.extent)
        shared = SharedMemory([*map(stages, geometry.inputs)], recipe.shared_layout, result_shape)
        for source, buffer in zip(geometry.inputs, shared.buffers, strict=True):
            memory = GlobalMemory(source, tiles[source.position], start)
            given = source, memory, buffer, recipe.tile_k, threads
            if source.route.copy_bytes:
                copies.append(_AsyncCopy(*given, recipe.cache))
            else:
                copies.append((ShiftingCopy if source.route.is_shifted else Gather)(*given))
        warp = _Warp(geometry, recipe, shared.buffers, threads.own)
        _Pipeline(recipe, geometry.rows.k.length, copies, warp).run()
        result = shared.result(start.type.element_type)
        warp.store_accumulator(result)
        return result

    return product_function(name, geometry, multiply)


@dataclass
class _AsyncCopy(Copy):
    """A task is one cp.async, and neighbouring threads take neighbouring ones."""

    cache: Cache

    def start(self, step: Index, stage: Index, part: Index, parts: int) -> None:
        buffer, tile_k, size = self.buffer, self.tile_k, self.source.route.copy_bytes
        run, runs = buffer.chunk * size // CHUNK_BYTES, buffer.chunks * CHUNK_BYTES // size
        with self.threads.share(buffer.rows * runs, part, parts) as (_, task):
            row, along = task // runs, task % runs * run
            free, k = self._free_and_k(row, along)
            offset = self.memory.row(free, run if self._is_across else 1)
            offset += split_offset(self.source.k, step * tile_k, k, tile_k)
            copy_async(
                self.memory.at(offset), buffer.element_at(stage, row, along), size, self.cache
            )


class _Warp:
    """One warp's share of the product: its fragments of the inputs, and its accumulator."""

    def __init__(
        self,
        geometry: ProductGeometry,
        recipe: ProductRecipe,
        buffers: Sequence[StageBuffer],
        thread: Index,
    ) -> None:
        rows, columns = geometry.inputs
        self._recipe, self._lane, warp = recipe, thread % WARP_SIZE, thread // WARP_SIZE
        self._unsigned = rows.is_unsigned, columns.is_unsigned
        self.slices = recipe.tile_k // TENSOR_CORES[rows.element_type].k // recipe.subgroups_k
        down, across = map(recipe.warps_along, geometry.inputs)
        self._along_k = warp // (across * down) % recipe.subgroups_k
        shares = _share(rows, warp // across, down), _share(columns, warp, across)
        self._rows = Fragments(buffers[0], MMA_ROWS, shares[0], self._lane, self.slices)
        self._columns = Fragments(buffers[1], MMA_COLUMNS, shares[1], self._lane, self.slices)
        element = ir.Type.parse(geometry.accumulator_type)
        self._accumulator = Accumulator("sums", self._rows.extent, self._columns.extent, element)
        self._accumulator.clear()

    def load(self, stage: Index, k_slice: Index) -> None:
        for fragments in (self._rows, self._columns):
            fragments.load(stage, self._along_k * self.slices + k_slice, k_slice)

    def multiply(self, k_slice: Index) -> None:
        with self._accumulator.tiles() as (i, j):
            tile = self._accumulator.tile(i, j)
            rows, columns = self._rows.operand(k_slice, i), self._columns.operand(k_slice, j)
            tile = multiply_add(rows, columns, tile, self._recipe.precision, self._unsigned)
            self._accumulator.set_tile(i, j, tile)

    def store_accumulator(self, result: ir.Value) -> None:
        def write(adds: bool) -> None:
            with (
                emit.loop("i", 0, self._accumulator.row_tiles) as i,
                emit.loop("half", 0, 2) as half,
                emit.loop("j", 0, self._accumulator.column_tiles) as j,
            ):
                row = self._rows.first + i * MMA_ROWS + half * MATRIX + self._lane // 4
                column = self._columns.first + j * MMA_COLUMNS + self._lane % 4 * 2
                place = [row.named("row"), column.named("column")]
                emit.accumulate(self._accumulator.pair(i, j, half), result, place, adds)

        emit.in_turns(self._along_k, self._recipe.subgroups_k, write)


def _share(source: Input, warp: Index, warps: int) -> Share:
    extent = source.extent // warps
    return Share(warp % warps * extent, extent, source.route.access is ReadOrder.ACROSS_K)


class _Pipeline:
    """Step s copies the tiles of step s + stages - 1, into the stage that step s - 1 has left."""

    def __init__(self, recipe: ProductRecipe, k: int, copies: list[Copy], warp: _Warp) -> None:
        self._recipe, self._copies, self._warp = recipe, copies, warp
        self._steps, self._remainder = divmod(k, recipe.tile_k)
        self._lead = recipe.stages - 1
        self._reading = emit.Counter("reading", 0, recipe.stages)
        self._writing = emit.Counter("writing", self._lead, recipe.stages)

    def run(self) -> None:
        if self._lead:
            self._fill()
        if self._remainder:
            self._multiply_remainder()
        if not self._lead:
            self._run_unpipelined()
            return
        if self._recipe.schedule is Schedule.sequential:
            self._loop_over_steps(self._sequential_step)
        else:
            self._await_next_stage()
            self._warp.load(ZERO, ZERO)
            self._loop_over_steps(self._interleaved_step)
        nvvm.barrier()

    def _run_unpipelined(self) -> None:
        with emit.loop("step", 0, self._steps, unroll=1) as step:
            self._copy_whole(step, ZERO)
            self._await_next_stage()
            self._multiply_stage(ZERO)
            nvvm.barrier()

    def _fill(self) -> None:
        with emit.loop("step", 0, min(self._lead, self._steps)) as step:
            self._copy_whole(step, step)
        # Waiting counts groups, so a k loop shorter than the pipeline makes up with empty ones.
        # The space offers no such recipe, but any that is written must be right.
        for _ in range(self._steps, self._lead):
            nvvm.cp_async_commit_group()

    def _multiply_remainder(self) -> None:
        """It comes first, in the stage that is still free, so the steps need no test for it."""
        stage = Index.of(self._lead)
        for copy in self._copies:
            copy.copy_remainder(stage)
        nvvm.barrier()
        self._multiply_stage(stage)
        nvvm.barrier()

    def _loop_over_steps(self, body: Callable[[Index | None], None]) -> None:
        """Calls `body` for each step, with the later step whose tiles it may copy."""
        copying = max(self._steps - self._lead, 0)
        if copying and self._recipe.tail is Tail.unpeeled:
            copying = self._steps
        if copying:
            with emit.loop("step", 0, copying, unroll=1) as step:
                body(step + self._lead)
        if copying < self._steps:
            with emit.loop("step", copying, self._steps, unroll=1):
                body(None)

    def _sequential_step(self, ahead: Index | None) -> None:
        self._await_next_stage()
        self._start_copies(ahead, ZERO, 1)
        self._multiply_stage(self._reading.read())
        self._commit_copies(ahead)
        self._reading.advance()

    def _interleaved_step(self, ahead: Index | None) -> None:
        """Each slice's fragments load while the one before is multiplied, even across steps."""
        last = self._warp.slices - 1
        with emit.loop("slice", 0, last) as k_slice:
            self._warp.load(self._reading.read(), k_slice + 1)
            self._start_copies(ahead, k_slice, last)
            self._warp.multiply(k_slice)
        self._commit_copies(ahead)
        self._await_next_stage()
        self._reading.advance()
        self._warp.load(self._reading.read(), ZERO)  # after the last step, this is never used
        self._warp.multiply(Index.of(last))

    def _multiply_stage(self, stage: Index) -> None:
        with emit.loop("slice", 0, self._warp.slices) as k_slice:
            self._warp.load(stage, k_slice)
            self._warp.multiply(k_slice)

    def _copy_whole(self, step: Index, stage: Index) -> None:
        for copy in self._copies:
            copy.start(step, stage, ZERO, 1)
        for copy in self._copies:
            copy.finish(step, stage)
        nvvm.cp_async_commit_group()

    def _start_copies(self, step: Index | None, part: Index, parts: int) -> None:
        if step is not None:
            with self._if_it_exists(step):
                for copy in self._copies:
                    copy.start(step, self._writing.read(), part, parts)

    def _commit_copies(self, step: Index | None) -> None:
        if step is not None:
            with self._if_it_exists(step):
                for copy in self._copies:
                    copy.finish(step, self._writing.read())
            self._writing.advance()
        nvvm.cp_async_commit_group()

    def _if_it_exists(self, step: Index) -> AbstractContextManager[None]:
        is_peeled = self._recipe.tail is Tail.peeled
        return nullcontext() if is_peeled else emit.when(step, "ult", self._steps)

    def _await_next_stage(self) -> None:
        """The one barrier of a step: its stage has arrived, and all have left the one before."""
        nvvm.cp_async_wait_group(max(self._lead - 1, 0))
        nvvm.barrier()
