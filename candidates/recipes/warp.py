"""One warp's share of the product: its fragments of the inputs, and its sums."""

import functools
from collections.abc import Sequence

from iree.compiler import ir

from candidates.mlir.linalg_builder import add
from candidates.recipes import emit, tensor_cores
from candidates.recipes.emit import Index
from candidates.recipes.fragments import MATRIX, Fragments, Share
from candidates.recipes.geometry import Geometry, Input
from candidates.recipes.recipe import (
    MMA_COLUMNS,
    MMA_ROWS,
    SLICE_BYTES,
    WARP_SIZE,
    Recipe,
)
from candidates.recipes.shared_memory import Ring
from candidates.recipes.walks import Access


class Warp:
    def __init__(
        self, geometry: Geometry, recipe: Recipe, rings: Sequence[Ring], thread: Index
    ) -> None:
        rows, columns = geometry.rows, geometry.columns
        self._recipe, self._unsigned, self._lane = recipe, geometry.unsigned, thread % WARP_SIZE
        self.slices = recipe.tile_k * geometry.element_bytes // SLICE_BYTES // recipe.subgroups_k
        warp = thread // WARP_SIZE
        down, across = warp // columns.warps % rows.warps, warp % columns.warps
        self._along_k = warp // (columns.warps * rows.warps) % recipe.subgroups_k
        self._rows = Fragments(rings[0], MMA_ROWS, _share(rows, down), self._lane, self.slices)
        self._columns = Fragments(
            rings[1], MMA_COLUMNS, _share(columns, across), self._lane, self.slices
        )
        self._tiles = self._rows.extent // MMA_ROWS, self._columns.extent // MMA_COLUMNS
        total = ir.Type.parse(geometry.sum_type)
        self._sums = emit.registers("sums", [*self._tiles, 4], total)
        with emit.loop("i", 0, self._tiles[0]) as i, emit.loop("j", 0, self._tiles[1]) as j:
            emit.store(emit.zeros(4, total), self._sums, [i, j, 0])

    def load(self, stage: Index, k_slice: Index) -> None:
        for fragments in (self._rows, self._columns):
            fragments.load(stage, self._along_k * self.slices + k_slice, k_slice)

    def multiply(self, k_slice: Index) -> None:
        with emit.loop("i", 0, self._tiles[0]) as i, emit.loop("j", 0, self._tiles[1]) as j:
            sums = emit.load(self._sums, [i, j, 0], 4)
            rows, columns = self._rows.operand(k_slice, i), self._columns.operand(k_slice, j)
            sums = tensor_cores.multiply_add(
                rows, columns, sums, self._recipe.precision, self._unsigned
            )
            emit.store(sums, self._sums, [i, j, 0])

    def write_sums(self, result: ir.Value) -> None:
        emit.in_turns(
            self._along_k, self._recipe.subgroups_k, functools.partial(self._write, result)
        )

    def _write(self, result: ir.Value, adds: bool) -> None:
        with (
            emit.loop("i", 0, self._tiles[0]) as i,
            emit.loop("half", 0, 2) as half,
            emit.loop("j", 0, self._tiles[1]) as j,
        ):
            row = self._rows.first + i * MMA_ROWS + half * MATRIX + self._lane // 4
            column = self._columns.first + j * MMA_COLUMNS + self._lane % 4 * 2
            place = [row.named("row"), column.named("column")]
            pair = emit.load(self._sums, [i, j, half * 2], 2)
            emit.store(add(emit.load(result, place, 2), pair) if adds else pair, result, place)


def _share(source: Input, warp: Index) -> Share:
    extent = source.extent // source.warps
    return Share(warp * extent, extent, source.route.access is Access.ACROSS_K)
