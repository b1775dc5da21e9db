"""Loads an input from shared memory into the registers that `mma.sync` takes."""

import math
from dataclasses import replace
from typing import NamedTuple

from iree.compiler import ir

from candidates.recipes import emit, tensor_cores
from candidates.recipes.emit import Index
from candidates.recipes.recipe import MMA_ROWS
from candidates.recipes.shared_memory import Ring

MATRIX = 8  # rows in each of ldmatrix's matrices
_BLOCK = 2 * MATRIX  # rows or columns of a slice that one ldmatrix loads


class Share(NamedTuple):
    """The rows or columns of an input's tile that one warp multiplies."""

    first: Index
    extent: int
    is_across_k: bool  # whether the tile is stored with a row for each k


class Fragments:
    """A thread's registers for one input, for each slice of a step."""

    def __init__(self, ring: Ring, unit: int, share: Share, lane: Index, slices: int) -> None:
        self._unit, self._lane = unit, lane
        self.first, self.extent, self._transposes = share
        self._element = element = ring.element
        self._ring = ring if element.width == 16 else replace(ring, element=ir.F16Type.get())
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
        matrix, row = self._lane // MATRIX % matrices, self._lane % MATRIX
        # mma.sync wants its rows' matrices down and then along k, and its columns' along k first.
        halves = matrix % 2, matrix // 2
        free_half, k_half = halves if self._unit == MMA_ROWS else halves[::-1]
        free, k = self.first // MATRIX + free_half, source_slice * 2 + k_half
        transposes = self._transposes
        if transposes:
            place = self._ring.at(stage, k * MATRIX + row, free + block * 2)
        else:
            place = self._ring.at(stage, free * MATRIX + row, k, block * _BLOCK)
        loaded = tensor_cores.load_matrices(place, matrices, transposes, self._element)
        emit.store(loaded, self._held, [held_slice, block * self._position(_BLOCK)])

    def _position(self, extent: int) -> int:
        """The elements that a thread holds of so many rows or columns of one slice."""
        return extent // MATRIX * 2 * self._per_register
