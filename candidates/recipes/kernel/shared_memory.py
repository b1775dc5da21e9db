"""Lays out a workgroup's shared memory: a stage buffer for each input, and then the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, memref

from candidates.mlir import attributes
from candidates.mlir.linalg_builder import sizes_of
from candidates.recipes.geometry import ACCUMULATOR_BYTES, CHUNK_BYTES, padded_pitch
from candidates.recipes.kernel.emit import ZERO, Address, Index, named
from candidates.space import SharedLayout

# The banks hold this many chunks side by side. A matrix is read in as many rows at once.
_BANK_CHUNKS = 8


@dataclass(frozen=True)
class StageBuffer:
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

    def at(self, stage: Index, row: Index, chunk: Index, rows_further: Index = ZERO) -> Address:
        """`rows_further` is a multiple of eight, and becomes the instruction's own offset."""
        # Swizzling moves apart the chunks of those rows that would start in the same bank.
        colliding = math.gcd(self.chunks, _BANK_CHUNKS)
        if self.is_swizzled and colliding > 1:
            chunk ^= row % _BANK_CHUNKS // (_BANK_CHUNKS // colliding)
        position = (stage * self.rows + row) * self.pitch + chunk + self.start
        shape = self.rows, self.pitch * self.chunk
        return _view(self.pool, position * CHUNK_BYTES, shape, self.element), [rows_further, ZERO]

    def element_at(self, stage: Index, row: Index, along: Index) -> Address:
        chunk, _ = self.at(stage, row, along // self.chunk)
        return chunk, [ZERO, along % self.chunk]


class StageShape(NamedTuple):
    stages: int
    rows: int
    chunks: int
    element_type: str


class SharedMemory:
    def __init__(
        self, shapes: Sequence[StageShape], layout: SharedLayout, result_shape: tuple[int, int]
    ) -> None:
        layouts, end = [], 0
        for stages, rows, chunks, element_type in shapes:
            pitch = padded_pitch(chunks) if layout is SharedLayout.padded else chunks
            layouts.append((ir.Type.parse(element_type), end, rows, chunks, pitch))
            end += stages * rows * pitch
        self._result_shape = result_shape
        size = max(end * CHUNK_BYTES, math.prod(result_shape) * ACCUMULATOR_BYTES)
        pool = _buffer_type([size], ir.IntegerType.get_signless(8))
        self._pool = memref.alloc(pool, [], [], alignment=CHUNK_BYTES, loc=named("shared"))
        is_swizzled = layout is SharedLayout.swizzled
        self.buffers = [StageBuffer(self._pool, *layout, is_swizzled) for layout in layouts]

    def result(self, element: ir.Type) -> ir.Value:
        """It takes the buffers' place, so they must be done with."""
        return _view(self._pool, ZERO, self._result_shape, element)


def as_tensor(matrix: ir.Value, like: ir.Value, strides: Sequence[int], first: int = 0) -> ir.Value:
    """An accumulator in shared memory, as a tensor of another's shape."""
    shape, strides = like.type.shape, [stride or 1 for stride in strides]
    dynamic = [size for size in sizes_of(like) if isinstance(size, ir.Value)]
    layout = ir.StridedLayoutAttr.get(first, strides)
    strided = ir.MemRefType.get(shape, like.type.element_type, layout, matrix.type.memory_space)
    view = memref.reinterpret_cast(strided, matrix, [], dynamic, [], [first], shape, strides)
    return iree_codegen.LoadFromBufferOp(like.type, view).result


def _view(pool: ir.Value, byte: Index, shape: Sequence[int], element: ir.Type) -> ir.Value:
    return memref.view(_buffer_type(shape, element), pool, byte.value("byte"), [])


def _buffer_type(shape: Sequence[int], element: ir.Type) -> ir.MemRefType:
    workgroup = attributes.parsed("gpu.address_space", "workgroup")
    return ir.MemRefType.get(shape, element, memory_space=workgroup)
