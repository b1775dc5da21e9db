"""One warp's share of the product: its fragments of the inputs, and its sums."""

import math
from collections.abc import Sequence
from dataclasses import replace

from iree.compiler import ir
from iree.compiler.dialects import arith, nvvm

from candidates.recipes import emit, tensor_cores
from candidates.recipes.emit import Index
from candidates.recipes.geometry import Access, Geometry, Input
from candidates.recipes.recipe import (
    MMA_COLUMNS,
    MMA_ROWS,
    SLICE_BYTES,
    WARP_SIZE,
    Recipe,
)
from candidates.recipes.shared_memory import Ring

_MATRIX = 8  # rows in each of ldmatrix's matrices
_BLOCK = 2 * _MATRIX  # rows or columns of a slice that one ldmatrix loads


class _Fragments:
    """A thread's registers for one input, for each slice of a step."""

    def __init__(
        self, source: Input, ring: Ring, unit: int, warp: Index, lane: Index, slices: int
    ) -> None:
        self._source, self._unit, self._lane = source, unit, lane
        self._element = element = ring.element
        self._ring = ring if element.width == 16 else replace(ring, element=ir.F16Type.get())
        self.extent = source.extent // source.warps
        self.first = warp * self.extent
        self._per_register = tensor_cores.per_register(element)
        padded = math.ceil(self.extent / _BLOCK) * _BLOCK  # so that every slice is aligned
        name = "rows" if unit == MMA_ROWS else "columns"
        self._held = emit.registers(name, [slices, self._position(padded)], element)

    def load(self, stage: Index, source_slice: Index, held_slice: Index) -> None:
        blocks, odd = divmod(self.extent, _BLOCK)
        if blocks:
            with emit.loop("block", 0, blocks) as block:
                self._load_block(stage, source_slice, held_slice, block, matrices=4)
        if odd:
            self._load_block(stage, source_slice, held_slice, Index.of(blocks), matrices=2)

    def operand(self, held_slice: Index, tile: Index) -> ir.Value:
        """The registers that the `mma.sync` of one tile takes."""
        size = self._position(self._unit)
        return emit.load(self._held, [held_slice, tile * size], size)

    def _load_block(
        self, stage: Index, source_slice: Index, held_slice: Index, block: Index, matrices: int
    ) -> None:
        matrix, row = self._lane // _MATRIX % matrices, self._lane % _MATRIX
        # mma.sync wants its rows' matrices down and then along k, and its columns' along k first.
        halves = matrix % 2, matrix // 2
        free_half, k_half = halves if self._unit == MMA_ROWS else halves[::-1]
        free, k = self.first // _MATRIX + free_half, source_slice * 2 + k_half
        transposes = self._source.access is Access.ACROSS_K
        if transposes:
            place = self._ring.at(stage, k * _MATRIX + row, free + block * 2)
        else:
            place = self._ring.at(stage, free * _MATRIX + row, k, block * _BLOCK)
        loaded = tensor_cores.load_matrices(place, matrices, transposes, self._element)
        emit.store(loaded, self._held, [held_slice, block * self._position(_BLOCK)])

    def _position(self, extent: int) -> int:
        """The elements that a thread holds of so many rows or columns of one slice."""
        return extent // _MATRIX * 2 * self._per_register


class Warp:
    def __init__(
        self, geometry: Geometry, recipe: Recipe, rings: Sequence[Ring], thread: Index
    ) -> None:
        rows, columns = geometry.rows, geometry.columns
        self._recipe, self._lane = recipe, thread % WARP_SIZE
        self.slices = recipe.tile_k * geometry.element_bytes // SLICE_BYTES // recipe.subgroups_k
        warp = thread // WARP_SIZE
        down, across = warp // columns.warps % rows.warps, warp % columns.warps
        self._along_k = warp // (columns.warps * rows.warps) % recipe.subgroups_k
        self._rows = _Fragments(rows, rings[0], MMA_ROWS, down, self._lane, self.slices)
        self._columns = _Fragments(columns, rings[1], MMA_COLUMNS, across, self._lane, self.slices)
        self._tiles = self._rows.extent // MMA_ROWS, self._columns.extent // MMA_COLUMNS
        self._sums = emit.registers("sums", [*self._tiles, 4], ir.F32Type.get())
        with emit.loop("i", 0, self._tiles[0]) as i, emit.loop("j", 0, self._tiles[1]) as j:
            four = ir.VectorType.get([4], ir.F32Type.get())
            zeros = ir.DenseElementsAttr.get_splat(four, ir.FloatAttr.get_f32(0))
            emit.store(arith.constant(four, zeros), self._sums, [i, j, 0])

    def load(self, stage: Index, k_slice: Index) -> None:
        for fragments in (self._rows, self._columns):
            fragments.load(stage, self._along_k * self.slices + k_slice, k_slice)

    def multiply(self, k_slice: Index) -> None:
        with emit.loop("i", 0, self._tiles[0]) as i, emit.loop("j", 0, self._tiles[1]) as j:
            sums = emit.load(self._sums, [i, j, 0], 4)
            rows, columns = self._rows.operand(k_slice, i), self._columns.operand(k_slice, j)
            sums = tensor_cores.multiply_add(rows, columns, sums, self._recipe.precision)
            emit.store(sums, self._sums, [i, j, 0])

    def write_sums(self, result: ir.Value) -> None:
        """Warps that shared out k add theirs in turn, so that every run gives the same bits."""
        turns = self._recipe.subgroups_k
        with emit.when(self._along_k, "eq", 0):
            self._write(result, add=False)
        nvvm.barrier()
        if turns > 1:
            with emit.loop("turn", 1, turns, unroll=False) as turn:
                with emit.when(self._along_k + turn * -1, "eq", 0):
                    self._write(result, add=True)
                nvvm.barrier()

    def _write(self, result: ir.Value, add: bool) -> None:
        with (
            emit.loop("i", 0, self._tiles[0]) as i,
            emit.loop("half", 0, 2) as half,
            emit.loop("j", 0, self._tiles[1]) as j,
        ):
            row = self._rows.first + i * MMA_ROWS + half * _MATRIX + self._lane // 4
            column = self._columns.first + j * MMA_COLUMNS + self._lane % 4 * 2
            place = [row.named("row"), column.named("column")]
            pair = emit.load(self._sums, [i, j, half * 2], 2)
            emit.store(
                arith.addf(emit.load(result, place, 2), pair) if add else pair, result, place
            )
