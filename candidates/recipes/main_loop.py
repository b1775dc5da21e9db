"""Writes the function that takes the place of one workgroup's contraction.

Tiles of both inputs flow through rings of stages in shared memory, several steps ahead of the
warps that multiply them. The sums end in shared memory too, so that any epilogue can read them in
whole rows.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from iree.compiler import ir
from iree.compiler.dialects import nvvm, tensor

from candidates.mlir.linalg_builder import add, generic, sizes_of, tensor_type
from candidates.recipes import emit
from candidates.recipes.copies import Copy, copy_for
from candidates.recipes.emit import ZERO, Index
from candidates.recipes.geometry import Geometry
from candidates.recipes.global_memory import GlobalMemory
from candidates.recipes.recipe import Recipe, Schedule, Tail
from candidates.recipes.shared_memory import SharedMemory, as_tensor
from candidates.recipes.warp import Warp


def build_main_loop(name: str, geometry: Geometry, recipe: Recipe) -> ir.Operation:
    """The function takes the op's three operands, as tiles, and returns its result."""
    unknown = ir.ShapedType.get_dynamic_size()
    inputs = [
        tensor_type([unknown] * len(each.axis_strides), ir.Type.parse(each.element_type))
        for each in sorted(geometry.inputs, key=lambda each: each.position)
    ]
    ragged = [each.ragged_axis for each in geometry.inputs]
    shape = [unknown if i in ragged else size for i, (size, *_) in enumerate(geometry.result_axes)]
    sums = tensor_type(shape, ir.Type.parse(geometry.sum_type))

    def body(lhs: ir.Value, rhs: ir.Value, start: ir.Value) -> list[ir.Value]:
        return [_added_to(start, _multiply([lhs, rhs], start, geometry, recipe), geometry)]

    return emit.function(name, [*inputs, sums], [sums], body)


def _multiply(
    tiles: list[ir.Value], start: ir.Value, geometry: Geometry, recipe: Recipe
) -> ir.Value:
    """Returns the matrix of sums, in shared memory."""
    thread = emit.thread(recipe.threads)
    shared = SharedMemory.of(geometry, recipe)
    copies = [
        copy_for(each, GlobalMemory(each, tiles[each.position], start), ring, recipe, thread)
        for each, ring in zip(geometry.inputs, shared.rings, strict=True)
    ]
    warp = Warp(geometry, recipe, shared.rings, thread)
    _Pipeline(recipe, geometry.rows.k.length, copies, warp).run()
    result = shared.result(start.type.element_type)
    warp.write_sums(result)
    return result


def _added_to(start: ir.Value, matrix: ir.Value, geometry: Geometry) -> ir.Value:
    """The sum fuses into the dispatch's epilogue, and stands in for one where there is none."""
    pitch = matrix.type.shape[1]
    strides = [rows * pitch + columns for _, rows, columns in geometry.result_axes]
    sums, loops = as_tensor(matrix, start, strides), [range(start.type.rank)] * 3
    empty = tensor.empty(sizes_of(start), start.type.element_type)
    return generic([start, sums], empty, loops, lambda a, b, _: add(a, b))


class _Pipeline:
    """Step s copies the tiles of step s + stages - 1, into the stage that step s - 1 has left."""

    def __init__(self, recipe: Recipe, k: int, copies: list[Copy], warp: Warp) -> None:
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
            self._each_step(self._sequential_step)
        else:
            self._await_next_stage()
            self._warp.load(ZERO, ZERO)
            self._each_step(self._interleaved_step)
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

    def _each_step(self, body: Callable[[Index | None], None]) -> None:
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
