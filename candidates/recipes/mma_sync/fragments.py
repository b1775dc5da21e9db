"""The registers that `mma.sync` takes: fragments of its inputs, and its accumulator."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import memref

from candidates.recipes.kernel import emit
from candidates.recipes.kernel.emit import Index
from candidates.recipes.kernel.shared_memory import StageBuffer
from candidates.recipes.mma_sync import instructions
from candidates.recipes.mma_sync.tensor_cores import MMA_COLUMNS, MMA_ROWS

MATRIX = 8  # rows in each of ldmatrix's matrices
_BLOCK = 2 * MATRIX  # rows or columns of a slice that one ldmatrix loads


class Share(NamedTuple):
    """The rows or columns of an input's tile that one warp multiplies."""

    first: Index
    extent: int
    is_across_k: bool  # whether the tile is stored with a row for each k


class Fragments:
    """A thread's registers for one input, for each slice of a step."""

    def __init__(
        self, buffer: StageBuffer, unit: int, share: Share, lane: Index, slices: int
    ) -> None:
        self._unit, self._lane = unit, lane
        self.first, self.extent, self._transposes = share
        self._element = element = buffer.element
        self._buffer = buffer if element.width == 16 else replace(buffer, element=ir.F16Type.get())
        self._per_register = instructions.per_register(element)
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
        matrix, row = self._lane // MATRIX % matrices, self._lane % MATRIX
        # mma.sync wants its rows' matrices down and then along k, and its columns' along k first.
        halves = matrix % 2, matrix // 2
        free_half, k_half = halves if self._unit == MMA_ROWS else halves[::-1]
        free, k = self.first // MATRIX + free_half, source_slice * 2 + k_half
        transposes = self._transposes
        if transposes:
            place = self._buffer.at(stage, k * MATRIX + row, free + block * 2)
        else:
            place = self._buffer.at(stage, free * MATRIX + row, k, block * _BLOCK)
        loaded = instructions.load_matrices(place, matrices, transposes, self._element)
        emit.store(loaded, self._held, [held_slice, block * self._position(_BLOCK)])

    def _position(self, extent: int) -> int:
        """The elements that a thread holds of so many rows or columns of one slice."""
        return extent // MATRIX * 2 * self._per_register


class Accumulator:
    """A thread's part of a matrix of `mma.sync` results: in each tile, two rows of two elements."""

    def __init__(self, name: str, rows: int, columns: int, element: ir.Type) -> None:
        self.row_tiles, self.column_tiles = rows // MMA_ROWS, columns // MMA_COLUMNS
        self._held = emit.registers(name, [self.row_tiles, self.column_tiles, 4], element)

    @contextmanager
    def tiles(self) -> Iterator[tuple[Index, Index]]:
        with emit.loop("i", 0, self.row_tiles) as i, emit.loop("j", 0, self.column_tiles) as j:
            yield i, j

    def rows(self) -> AbstractContextManager[Index]:
        return emit.loop("row", 0, 2 * self.row_tiles)

    def columns(self) -> AbstractContextManager[Index]:
        return emit.loop("column", 0, 2 * self.column_tiles)

    def clear(self) -> None:
        with self.tiles() as (i, j):
            self.set_tile(i, j, emit.zeros(4, self._held.type.element_type))

    def tile(self, i: Index, j: Index) -> ir.Value:
        return emit.load(self._held, [i, j, 0], 4)

    def pair(self, i: Index, j: Index, row: Index) -> ir.Value:
        return emit.load(self._held, [i, j, row * 2], 2)

    def set_tile(self, i: Index, j: Index, tile: ir.Value) -> None:
        emit.store(tile, self._held, [i, j, 0])

    def __getitem__(self, at: tuple[Index, Index]) -> ir.Value:
        return memref.load(self._held, self._indices(*at))

    def __setitem__(self, at: tuple[Index, Index], value: ir.Value) -> None:
        memref.store(value, self._held, self._indices(*at))

    def _indices(self, row: Index, column: Index) -> list[ir.Value]:
        return emit.values([row // 2, column // 2, row % 2 * 2 + column % 2])
