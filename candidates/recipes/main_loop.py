"""Writes the function that takes the place of one workgroup's contraction.

Tiles of both inputs flow through rings of stages in shared memory, several steps ahead of the
warps that multiply them. The sums end in shared memory too, so that any epilogue can read them in
whole rows.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from iree.compiler import ir
from iree.compiler.dialects import arith, nvvm, tensor

from candidates.linalg_builder import generic, sizes_of
from candidates.recipes import emit
from candidates.recipes.copies import Copy, copy_for
from candidates.recipes.emit import ZERO, Index
from candidates.recipes.geometry import Geometry
from candidates.recipes.recipe import Recipe, Schedule, Tail
from candidates.recipes.shared_memory import SharedMemory, as_tensor
from candidates.recipes.warp import Warp


def build_main_loop(name: str, geometry: Geometry, recipe: Recipe) -> ir.Operation:
    """The function takes the op's three operands, as tiles, and returns its result."""
    element, unknown = ir.Type.parse(geometry.element_type), ir.ShapedType.get_dynamic_size()
    inputs = [
        ir.RankedTensorType.get([unknown] * len(each.axis_strides), element)
        for each in sorted((geometry.rows, geometry.columns), key=lambda each: each.position)
    ]
    ragged_step = None if geometry.rows.ragged_axis is None else geometry.rows.ragged_step
    shape = [
        unknown if size > 1 and rows == ragged_step else size
        for size, rows, _ in geometry.result_axes
    ]
    sums = ir.RankedTensorType.get(shape, ir.F32Type.get())

    def body(lhs: ir.Value, rhs: ir.Value, start: ir.Value) -> list[ir.Value]:
        return [_added_to(start, _multiply([lhs, rhs], geometry, recipe), geometry)]

    return emit.function(name, [*inputs, sums], [sums], body)


def _multiply(tiles: list[ir.Value], geometry: Geometry, recipe: Recipe) -> ir.Value:
    """Returns the matrix of sums, in shared memory."""
    thread = emit.thread(recipe.threads)
    shared = SharedMemory.of(geometry, recipe)
    copies = [
        copy_for(source, tiles[source.position], ring, recipe, thread)
        for source, ring in zip((geometry.rows, geometry.columns), shared.rings, strict=True)
    ]
    warp = Warp(geometry, recipe, shared.rings, thread)
    _Pipeline(recipe, geometry.rows.k.length // recipe.tile_k, copies, warp).run()
    result = shared.result()
    warp.write_sums(result)
    return result


def _added_to(start: ir.Value, matrix: ir.Value, geometry: Geometry) -> ir.Value:
    """The sum fuses into the dispatch's epilogue, and stands in for one where there is none."""
    pitch = matrix.type.shape[1]
    strides = [rows * pitch + columns for _, rows, columns in geometry.result_axes]
    sums, loops = as_tensor(matrix, start, strides), [range(start.type.rank)] * 3
    empty = tensor.empty(sizes_of(start), start.type.element_type)
    return generic([start, sums], empty, loops, lambda a, b, _: arith.addf(a, b))


class _Pipeline:
    """Step s copies the tiles of step s + stages - 1, into the stage that step s - 1 has left."""

    def __init__(self, recipe: Recipe, steps: int, copies: list[Copy], warp: Warp) -> None:
        self._recipe, self._steps, self._copies, self._warp = recipe, steps, copies, warp
        self._lead = recipe.stages - 1
        self._reading = emit.Counter("reading", 0, recipe.stages)
        self._writing = emit.Counter("writing", self._lead, recipe.stages)

    def run(self) -> None:
        if not self._lead:
            self._run_unpipelined()
            return
        self._fill()
        if self._recipe.schedule is Schedule.sequential:
            self._each_step(self._sequential_step)
        else:
            self._await_next_stage()
            self._warp.load(ZERO, ZERO)
            self._each_step(self._interleaved_step)
        nvvm.barrier()

    def _run_unpipelined(self) -> None:
        with emit.loop("step", 0, self._steps, unroll=False) as step:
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

    def _each_step(self, body: Callable[[Index | None], None]) -> None:
        """Calls `body` for each step, with the later step whose tiles it may copy."""
        copying = max(self._steps - self._lead, 0)
        if copying and self._recipe.tail is Tail.unpeeled:
            copying = self._steps
        if copying:
            with emit.loop("step", 0, copying, unroll=False) as step:
                body(step + self._lead)
        if copying < self._steps:
            with emit.loop("step", copying, self._steps, unroll=False):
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
