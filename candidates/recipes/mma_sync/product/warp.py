"""One warp's share of the product: its fragments of the inputs, and its accumulator."""

from collections.abc import Sequence

from iree.compiler import ir

from candidates.recipes.geometry.iterators import Access
from candidates.recipes.geometry.product import Input, ProductGeometry
from candidates.recipes.kernel import emit
from candidates.recipes.kernel.emit import Index
from candidates.recipes.kernel.shared_memory import StageBuffer
from candidates.recipes.mma_sync.fragments import MATRIX, Accumulator, Fragments, Share
from candidates.recipes.mma_sync.instructions import multiply_add
from candidates.recipes.mma_sync.product.recipe import ProductRecipe
from candidates.recipes.mma_sync.tensor_cores import MMA_COLUMNS, MMA_ROWS, TENSOR_CORES, WARP_SIZE


class Warp:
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
    return Share(warp % warps * extent, extent, source.route.access is Access.ACROSS_K)
