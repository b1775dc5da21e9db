"""Finds the elements of an input's tile in its buffer."""

from iree.compiler import ir
from iree.compiler.dialects import memref, tensor

from candidates.recipes.geometry import CHUNK_BYTES
from candidates.recipes.geometry.iterators import LoopIterator
from candidates.recipes.geometry.product import Input
from candidates.recipes.kernel import emit
from candidates.recipes.kernel.emit import ZERO, Index


class GlobalMemory:
    """Offsets count elements, from the start of the buffer."""

    def __init__(self, source: Input, tile: ir.Value, result_tile: ir.Value) -> None:
        self._element = tile.type.element_type
        buffer = emit.buffer_of(tile, source.axis_strides)
        self._base, start, *_ = memref.extract_strided_metadata(buffer)
        self._start, self._free = Index.of(start), source.free
        self._size = CHUNK_BYTES + source.free.reach + source.k.reach
        self._present: Index | None = None  # how many of the rows exist, unless all do
        if source.ragged_axis is not None:
            steps = tensor.dim(result_tile, *emit.values([source.ragged_axis]))
            self._present = Index.of(steps) * source.ragged_step
        elif source.free.length < source.extent:
            self._present = Index.of(source.free.length)

    def row(self, first: Index, count: int = 1) -> Index:
        """Rows beyond the tile read its last run of `count` again. Their sums are never stored."""
        if self._present is not None:
            first = first.at_most((self._present + -1) // count * count)
        return self._start + offset_in(self._free, first)

    def at(self, offset: Index, further: Index = ZERO) -> emit.Address:
        """`further` is a constant once unrolled, and becomes the instruction's own offset."""
        rest, size = emit.binding_type([self._size], [1], self._element), self._size
        start, unknown = offset.value("offset"), ir.ShapedType.get_dynamic_stride_or_offset()
        view = memref.reinterpret_cast(rest, self._base, [start], [], [], [unknown], [size], [1])
        return view, [further]

    def element(self, offset: Index, further: Index = ZERO) -> ir.Value:
        buffer, indices = self.at(offset, further)
        return memref.load(buffer, emit.values(indices))


def offset_in(iterator: LoopIterator, flat: Index) -> Index:
    """Moves with the innermost stride, and adds a jump each time that a loop wraps around."""
    offset = flat * iterator.strides[-1]
    for loop in reversed(range(1, len(iterator.sizes))):
        flat //= iterator.sizes[loop]
        offset += flat * (
            iterator.strides[loop - 1] - iterator.sizes[loop] * iterator.strides[loop]
        )
    return offset


def split_offset(iterator: LoopIterator, start: Index, within: Index, span: int) -> Index:
    """The offset of `start + within`, where `span` divides the first and exceeds the second."""
    if len(iterator.sizes) == 1 or iterator.sizes[-1] % span == 0:
        return offset_in(iterator, start) + within * iterator.strides[-1]
    return offset_in(iterator, start + within)
