"""Moves an input's tiles, one for each step along k, from global memory into its stage buffer."""

import math
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import arith, memref, tensor

from candidates.mlir.linalg_builder import constant
from candidates.recipes.geometry import CHUNK_BYTES
from candidates.recipes.geometry.iterators import LoopIterator, ReadOrder, shared_taps
from candidates.recipes.geometry.product import Input
from candidates.recipes.kernel import emit
from candidates.recipes.kernel.emit import ZERO, Index, Threads
from candidates.recipes.kernel.shared_memory import StageBuffer

_LOADS_IN_FLIGHT = 16


class GlobalMemory:
    """Finds the elements of an input's tile. Offsets count elements, from its buffer's start."""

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
        """Rows beyond the tile read its last run of `count` again. Their results are not stored."""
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
    sizes, strides = iterator.sizes, iterator.strides
    offset = flat * strides[-1]
    for loop in reversed(range(1, len(sizes))):
        flat //= sizes[loop]
        offset += flat * (strides[loop - 1] - sizes[loop] * strides[loop])
    return offset


def split_offset(iterator: LoopIterator, start: Index, within: Index, span: int) -> Index:
    """The offset of `start + within`, where `span` divides the first and exceeds the second."""
    if len(iterator.sizes) == 1 or iterator.sizes[-1] % span == 0:
        return offset_in(iterator, start) + within * iterator.strides[-1]
    return offset_in(iterator, start + within)


@dataclass
class Copy:
    """A tile is cut into tasks, which the threads take in turns. Steps must come in order."""

    source: Input
    memory: GlobalMemory
    buffer: StageBuffer
    tile_k: int
    threads: Threads

    def __post_init__(self) -> None:
        self._steps = self.source.k.length // self.tile_k
        self._is_across = self.source.route.access is ReadOrder.ACROSS_K

    def start(self, step: Index, stage: Index, part: Index, parts: int) -> None:
        """Called for each of several equal parts of the copy."""

    def finish(self, step: Index, stage: Index) -> None:
        """Called once all its parts are started, before the next barrier."""

    def copy_remainder(self, stage: Index) -> None:
        """What is left of k after the whole steps, and zeros for the rest of a tile."""
        buffer, iterator, done = self.buffer, self.source.k, self._steps * self.tile_k
        is_along = self.source.route.access is ReadOrder.ALONG_K
        has_chunks = self._is_across or (
            is_along and iterator.is_in_runs(buffer.chunk, may_end_short=True)
        )
        run, left = buffer.chunk if has_chunks else 1, iterator.length - done
        runs, zero = buffer.chunks * buffer.chunk // run, constant(buffer.element, 0)
        with self.threads.share(buffer.rows * runs, unroll=_LOADS_IN_FLIGHT) as (_, task):
            row, along = task // runs, task % runs * run
            places = [self._free_and_k(row, along + i) for i in range(run)]
            first, last = (
                self.memory.row(free) + offset_in(iterator, k.at_most(left - 1) + done)
                for free, k in (places[0], places[-1])
            )
            found = self._unaligned(first, last) if has_chunks else [self.memory.element(first)]
            kept = [
                arith.select(emit.compare(k, "ult", left), element, zero)
                for element, (_, k) in zip(found, places, strict=True)
            ]
            emit.store(emit.vector_of(kept), *buffer.element_at(stage, row, along))

    def _unaligned(self, first: Index, last: Index) -> list[ir.Value]:
        return emit.elements(self._cut(self._around(first), self._around(last), first))

    def _around(self, offset: Index, whole_chunks: Index = ZERO) -> ir.Value:
        """The aligned chunk that holds an element."""
        chunk = self.buffer.chunk
        return emit.load(*self.memory.at(offset // chunk * chunk + whole_chunks), chunk)

    def _cut(self, low: ir.Value, high: ir.Value, first: Index) -> ir.Value:
        """The chunk that starts at `first`, out of the aligned ones around its ends."""
        chunk = self.buffer.chunk
        return emit.shifted(low, high, first % chunk * (CHUNK_BYTES // chunk))

    def _free_and_k(self, row: Index, along: Index) -> tuple[Index, Index]:
        return (along, row) if self._is_across else (row, along)

    def _following(self, step: Index) -> Index:
        return (step + 1).at_most(self._steps - 1)


class ShiftingCopy(Copy):
    """A task is one chunk, which it cuts out of the two aligned chunks that it overlaps.

    The registers always hold the next tile, so that its loads have a whole step to arrive.
    """

    def start(self, step: Index, stage: Index, part: Index, parts: int) -> None:
        buffer = self.buffer
        with self.threads.share(buffer.rows * buffer.chunks, part, parts) as (turn, task):
            low, high = (emit.load(self._held, [turn, half, 0], buffer.chunk) for half in range(2))
            place = buffer.at(stage, task // buffer.chunks, task % buffer.chunks)
            emit.store(self._cut(low, high, self._offsets(step, task)[0]), *place)
            self._load(self._following(step), turn, task)

    def __post_init__(self) -> None:
        super().__post_init__()
        buffer = self.buffer
        turns = math.ceil(buffer.rows * buffer.chunks / self.threads.count)
        self._held = emit.registers("overlapped", [turns, 2, buffer.chunk], buffer.element)
        with self.threads.share(buffer.rows * buffer.chunks) as (turn, task):
            self._load(ZERO, turn, task)

    def _load(self, step: Index, turn: Index, task: Index) -> None:
        *ends, whole_chunks = self._offsets(step, task)
        for half, end in enumerate(ends):
            emit.store(self._around(end, whole_chunks), self._held, [turn, half, 0])

    def _offsets(self, step: Index, task: Index) -> tuple[Index, Index, Index]:
        """Of a chunk's first and last elements, and a multiple of the chunk to add to both.

        Keeping the steps in the third lets the rest be computed once, before the loop.
        """
        buffer, iterator, memory = self.buffer, self.source.k, self.memory
        free, k = self._free_and_k(task // buffer.chunks, task % buffer.chunks * buffer.chunk)
        first, span = memory.row(free), buffer.chunk - 1
        last = memory.row(free + span) if self._is_across else first + span
        if len(iterator.sizes) == 1:
            within, steps = offset_in(iterator, k), offset_in(iterator, step * self.tile_k)
        else:
            within, steps = split_offset(iterator, step * self.tile_k, k, self.tile_k), ZERO
        return (first + within).named("first"), (last + within).named("last"), steps


class Gather(Copy):
    """A task is some chunks of one row, and neighbouring threads take neighbouring rows.

    The registers always hold the next tile, so that its loads have a whole step to arrive.
    """

    def finish(self, step: Index, stage: Index) -> None:
        buffer, rows, chunks = self.buffer, self.buffer.rows, self._elements // self.buffer.chunk
        with (
            self.threads.share(self._tasks) as (turn, task),
            emit.loop("chunk", 0, chunks) as chunk,
        ):
            run = emit.load(self._held, [turn, chunk * buffer.chunk], buffer.chunk)
            emit.store(run, *buffer.at(stage, task % rows, task // rows * chunks + chunk))
        self._load(self._following(step))

    def __post_init__(self) -> None:
        super().__post_init__()
        buffer = self.buffer
        self._taps = shared_taps(self.source.k, self.tile_k, buffer.chunk)
        self._elements = math.lcm(self._taps, buffer.chunk)
        self._tasks = buffer.rows * self.tile_k // self._elements
        turns = math.ceil(self._tasks / self.threads.count)
        self._held = emit.registers("gathered", [turns, self._elements], buffer.element)
        self._load(ZERO)

    def _load(self, step: Index) -> None:
        source, rows, taps = self.source, self.buffer.rows, self._taps
        window = source.k.length // source.k.sizes[0]
        with (
            self.threads.share(self._tasks) as (turn, task),
            emit.loop("run", 0, self._elements // taps) as run,
            emit.loop("tap", 0, taps) as tap,
        ):
            # The next tap, and the same tap of the next window, are a constant distance away.
            windows, within = run * taps // window, run * taps % window
            k = step * self.tile_k + task // rows * self._elements + within
            offset = self.memory.row(task % rows) + offset_in(source.k, k)
            further = windows * source.k.strides[0] + tap * source.k.strides[-1]
            element = self.memory.element(offset, further)
            memref.store(element, self._held, emit.values([turn, run * taps + tap]))
