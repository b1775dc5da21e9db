"""A workgroup's operands in global memory, and their copies into shared memory."""

import math
from collections.abc import Mapping, Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, memref, tensor

from candidates.recipes.geometry.attention import CHUNK, AttentionGeometry, AttentionInput
from candidates.recipes.kernel import emit
from candidates.recipes.kernel.emit import ZERO, Index
from candidates.recipes.kernel.shared_memory import StageBuffer
from candidates.recipes.mma_sync import instructions
from candidates.recipes.mma_sync.attention.recipe import AttentionRecipe


class Tiles:
    """Queries and keys beyond the end read the last ones again."""

    def __init__(
        self,
        geometry: AttentionGeometry,
        recipe: AttentionRecipe,
        tensors: Sequence[ir.Value],
        threads: emit.Threads,
    ) -> None:
        """`tensors` are the query, the key, the value and, if there is one, the mask."""
        self._geometry, self._recipe, self._threads = geometry, recipe, threads
        operands = geometry.query, geometry.key, geometry.value, geometry.mask
        self._query, self._key, self._value, *self._mask = (
            _Tile(operand, tile)
            for operand, tile in zip(operands, tensors, strict=False)
            if operand
        )
        self.keys = Index.of(geometry.keys or self._key.size_along(geometry.key_loop))
        self.has_ragged_keys = geometry.keys is None or geometry.keys % recipe.tile_k != 0
        rows = math.prod(size for _, size in geometry.rows)
        self._last_row = Index.of(rows - 1) if rows < recipe.tile_m else None
        if geometry.is_ragged:
            loop, step = next(iter(geometry.row_steps.items()))
            self._last_row = Index.of(self._query.size_along(loop)) * step + -1

    def copy_queries(self, buffer: StageBuffer) -> None:
        with self._threads.share(buffer.rows * buffer.chunks) as (_, task):
            row, chunk = task // buffer.chunks, task % buffer.chunks
            place = self._query.at(self._row(row) | {self._geometry.head_loop: chunk * CHUNK})
            instructions.copy_async(place, buffer.at(ZERO, row, chunk))

    def copy_step(self, step: Index, stage: Index, keys: StageBuffer, values: StageBuffer) -> None:
        self._copy(self._key, self._geometry.head_loop, step, stage, keys)
        self._copy(self._value, self._geometry.value_loop, step, stage, values)

    def mask_at(self, row: Index, key: Index) -> ir.Value | None:
        """What a mask adds to a score, in f32."""
        if not self._mask:
            return None
        key_loop, f32 = self._geometry.key_loop, ir.F32Type.get()
        buffer, indices = self._mask[0].at(self._row(row) | {key_loop: self._clamped(key, 1)})
        found = memref.load(buffer, emit.values(indices))
        if isinstance(found.type, ir.FloatType):
            return emit.widened(found)
        is_kept = arith.trunci(ir.IntegerType.get_signless(1), found)
        return arith.select(is_kept, arith.constant(f32, 0.0), arith.constant(f32, -math.inf))

    def _copy(
        self, source: "_Tile", other: int, step: Index, stage: Index, buffer: StageBuffer
    ) -> None:
        first, key_loop = step * self._recipe.tile_k, self._geometry.key_loop
        with self._threads.share(buffer.rows * buffer.chunks) as (_, task):
            row, chunk = task // buffer.chunks, task % buffer.chunks
            if self._geometry.runs_along_keys(source.operand):
                where = {other: row, key_loop: self._clamped(first + chunk * CHUNK, CHUNK)}
            else:
                where = {other: chunk * CHUNK, key_loop: self._clamped(first + row, 1)}
            instructions.copy_async(source.at(where), buffer.at(stage, row, chunk))

    def _clamped(self, key: Index, count: int) -> Index:
        return key.at_most(self.keys + -count) if self.has_ragged_keys else key

    def _row(self, row: Index) -> dict[int, Index]:
        row = row if self._last_row is None else row.at_most(self._last_row)
        steps = self._geometry.row_steps
        return {loop: row // steps[loop] % size for loop, size in self._geometry.rows}


class _Tile:
    def __init__(self, operand: AttentionInput, tile: ir.Value) -> None:
        self.operand, self._tile = operand, tile
        self._memory = emit.buffer_of(tile, operand.strides)

    def size_along(self, loop: int) -> ir.Value:
        return tensor.dim(self._tile, *emit.values([self.operand.loops.index(loop)]))

    def at(self, by_loop: Mapping[int, Index]) -> emit.Address:
        return self._memory, [by_loop.get(loop, ZERO) for loop in self.operand.loops]
