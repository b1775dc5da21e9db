"""Lays out a workgroup's shared memory: a ring of stages for each input, and then the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from iree.compiler import ir
from iree.compiler.dialects import memref

from candidates import attributes
from candidates.choices import SharedLayout
from candidates.points import Column
from candidates.recipes.emit import ZERO, Index, Place, named
from candidates.recipes.geometry import Access, Geometry, Input
from candidates.recipes.recipe import CHUNK_BYTES, Recipe

# These sizes serve a whole table of points as well as one recipe.
Size = TypeVar("Size", int, Column)

SUM_BYTES = 4
# The banks hold this many chunks side by side, and ldmatrix reads as many rows at once.
_BANK_CHUNKS = 8


def stage_shape(access: Access, free: Size, k: Size, element_bytes: int) -> tuple[Size, Size]:
    """A stage's rows, and the chunks in each. A row is what one copy or gather runs along."""
    rows, width = (k, free) if access is Access.ACROSS_K else (free, k)
    return rows, width * element_bytes // CHUNK_BYTES


def padded_pitch(chunks: Size) -> Size:
    """Rows of an odd number of chunks all start in different banks."""
    return chunks | 1


def result_pitch(columns: Size) -> Size:
    """Half a warp stores eight sums in each of four rows, and these must not share banks."""
    return columns | 8


@dataclass(frozen=True)
class Ring:
    """One input's stages. Sizes count chunks."""

    pool: ir.Value
    element: ir.Type
    start: int
    rows: int
    chunks: int
    pitch: int
    is_swizzled: bool

    @property
    def chunk(self) -> int:
        """In elements."""
        return int(CHUNK_BYTES * 8 // self.element.width)

    def at(self, stage: Index, row: Index, chunk: Index, rows_further: Index = ZERO) -> Place:
        """`rows_further` is a multiple of eight, and becomes the instruction's own offset."""
        # Swizzling moves apart the chunks of those rows that would start in the same bank.
        colliding = math.gcd(self.chunks, _BANK_CHUNKS)
        if self.is_swizzled and colliding > 1:
            chunk ^= row % _BANK_CHUNKS // (_BANK_CHUNKS // colliding)
        position = (stage * self.rows + row) * self.pitch + chunk + self.start
        shape = self.rows, self.pitch * self.chunk
        return _view(self.pool, position * CHUNK_BYTES, shape, self.element), [rows_further, ZERO]


class SharedMemory:
    def __init__(self, geometry: Geometry, recipe: Recipe) -> None:
        layouts, end = [], 0
        for source in geometry.rows, geometry.columns:
            rows, chunks = _stage_shape(source, geometry, recipe)
            pitch = padded_pitch(chunks) if recipe.shared_layout is SharedLayout.padded else chunks
            layouts.append((end, rows, chunks, pitch))
            end += recipe.stages * rows * pitch
        self._result_shape = geometry.rows.extent, result_pitch(geometry.columns.extent)
        size = max(end * CHUNK_BYTES, math.prod(self._result_shape) * SUM_BYTES)
        pool = _buffer_type([size], ir.IntegerType.get_signless(8))
        self._pool = memref.alloc(pool, [], [], alignment=CHUNK_BYTES, loc=named("shared"))
        element = ir.Type.parse(geometry.element_type)
        is_swizzled = recipe.shared_layout is SharedLayout.swizzled
        self.rings = [Ring(self._pool, element, *layout, is_swizzled) for layout in layouts]

    def result(self) -> ir.Value:
        """It takes the rings' place, so they must be done with."""
        return _view(self._pool, ZERO, self._result_shape, ir.F32Type.get())


def _stage_shape(source: Input, geometry: Geometry, recipe: Recipe) -> tuple[int, int]:
    return stage_shape(source.access, source.extent, recipe.tile_k, geometry.element_bytes)


def _view(pool: ir.Value, byte: Index, shape: Sequence[int], element: ir.Type) -> ir.Value:
    return memref.view(_buffer_type(shape, element), pool, byte.value("byte"), [])


def _buffer_type(shape: Sequence[int], element: ir.Type) -> ir.MemRefType:
    return ir.MemRefType.get(shape, element, memory_space=attributes.shared_memory())
