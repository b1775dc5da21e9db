"""Moves an input's tiles, one for each step along k, from global memory into its ring."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from iree.compiler import ir
from iree.compiler.dialects import memref, tensor

from candidates.recipes import emit, tensor_cores
from candidates.recipes.emit import ZERO, Index
from candidates.recipes.footprint import shared_taps
from candidates.recipes.geometry import Access, Input, Walk
from candidates.recipes.recipe import Recipe
from candidates.recipes.shared_memory import Ring


class Copy:
    """A tile is cut into tasks, which the threads take in turns. Steps must come in order."""

    def __init__(
        self, source: Input, tile: ir.Value, ring: Ring, recipe: Recipe, thread: Index
    ) -> None:
        self._source, self._ring = source, ring
        self._each_task = functools.partial(each_task, thread, recipe.threads)
        self._tile_k = recipe.tile_k
        self._memory = _Memory(source, tile)

    def start(self, step: Index, stage: Index, part: Index, parts: int) -> None:
        """Called for each of several equal parts of the copy."""

    def finish(self, step: Index, stage: Index) -> None:
        """Called once all its parts are started, before the next barrier."""


@contextmanager
def each_task(
    thread: Index, threads: int, tasks: int, part: Index = ZERO, parts: int = 1
) -> Iterator[tuple[Index, Index]]:
    """A thread's turns in one part of some tasks, and its task in each."""
    turns = math.ceil(tasks / (parts * threads))
    with emit.loop("turn", 0, turns) as turn:
        turn += part * turns
        task = turn * threads + thread
        is_ragged = tasks != parts * turns * threads
        with emit.when(task, "ult", tasks) if is_ragged else nullcontext():
            yield turn, task


class _AsyncCopy(Copy):
    """A task is one chunk, and neighbouring threads take neighbouring chunks."""

    def start(self, step: Index, stage: Index, part: Index, parts: int) -> None:
        source, ring, tile_k = self._source, self._ring, self._tile_k
        with self._each_task(ring.rows * ring.chunks, part, parts) as (_, task):
            row, chunk = task // ring.chunks, task % ring.chunks
            along = chunk * ring.chunk
            is_across = source.access is Access.ACROSS_K
            free, k, width = (along, row, ring.chunk) if is_across else (row, along, 1)
            offset = self._memory.free_offset(free, width) + _split_offset(
                source.k, step * tile_k, k, tile_k
            )
            tensor_cores.copy_async(self._memory.at(offset), ring.at(stage, row, chunk))


class _Gather(Copy):
    """A task is some chunks of one row, and neighbouring threads take neighbouring rows.

    The registers always hold the next tile, so that its loads have a whole step to arrive.
    """

    def __init__(
        self, source: Input, tile: ir.Value, ring: Ring, recipe: Recipe, thread: Index
    ) -> None:
        super().__init__(source, tile, ring, recipe, thread)
        self._taps = shared_taps(source.k, recipe.tile_k, ring.chunk)
        self._elements = math.lcm(self._taps, ring.chunk)
        self._tasks = ring.rows * recipe.tile_k // self._elements
        turns = math.ceil(self._tasks / recipe.threads)
        self._held = emit.registers("gathered", [turns, self._elements], ring.element)
        self._load(ZERO)

    def finish(self, step: Index, stage: Index) -> None:
        ring, chunks = self._ring, self._elements // self._ring.chunk
        with self._each_task(self._tasks) as (turn, task), emit.loop("chunk", 0, chunks) as chunk:
            run = emit.load(self._held, [turn, chunk * ring.chunk], ring.chunk)
            emit.store(run, *ring.at(stage, task % ring.rows, task // ring.rows * chunks + chunk))
        self._load((step + 1).at_most(self._source.k.length // self._tile_k - 1))

    def _load(self, step: Index) -> None:
        source, rows, taps = self._source, self._ring.rows, self._taps
        window = source.k.length // source.k.sizes[0]
        with (
            self._each_task(self._tasks) as (turn, task),
            emit.loop("run", 0, self._elements // taps) as run,
            emit.loop("tap", 0, taps) as tap,
        ):
            # The next tap, and the same tap of the next window, are a constant distance away.
            windows, within = run * taps // window, run * taps % window
            k = step * self._tile_k + task // rows * self._elements + within
            offset = self._memory.free_offset(task % rows, 1) + _offset(source.k, k)
            further = windows * source.k.strides[0] + tap * source.k.strides[-1]
            buffer, indices = self._memory.at(offset, further)
            element = memref.load(buffer, emit.values(indices))
            memref.store(element, self._held, emit.values([turn, run * taps + tap]))


def copy_for(source: Input, tile: ir.Value, ring: Ring, recipe: Recipe, thread: Index) -> Copy:
    kind = _Gather if source.access is Access.GATHERED else _AsyncCopy
    return kind(source, tile, ring, recipe, thread)


def _offset(walk: Walk, flat: Index) -> Index:
    """Moves with the innermost stride, and adds a jump each time that a loop wraps around."""
    offset = flat * walk.strides[-1]
    for loop in reversed(range(1, len(walk.sizes))):
        flat //= walk.sizes[loop]
        offset += flat * (walk.strides[loop - 1] - walk.sizes[loop] * walk.strides[loop])
    return offset


def _split_offset(walk: Walk, start: Index, within: Index, span: int) -> Index:
    """The offset of `start + within`, where `span` divides the first and exceeds the second."""
    if walk.sizes[-1] % span == 0:
        return _offset(walk, start) + within * walk.strides[-1]
    return _offset(walk, start + within)


class _Memory:
    """An input's buffer, from the first element of the workgroup's tile on."""

    def __init__(self, source: Input, tile: ir.Value) -> None:
        self._element = tile.type.element_type
        buffer = emit.buffer_of(tile, source.axis_strides)
        self._base, start, *_ = memref.extract_strided_metadata(buffer)
        self._start = Index.of(start)
        self._size = 1 + source.free.reach + source.k.reach
        self._free = source.free
        self._present: Index | None = None  # how many of the rows exist, unless all do
        if source.ragged_axis is not None:
            steps = tensor.dim(tile, *emit.values([source.ragged_axis]))
            self._present = Index.of(steps) * source.ragged_step
        elif source.free.length < source.extent:
            self._present = Index.of(source.free.length)

    def free_offset(self, first: Index, count: int) -> Index:
        """Rows beyond the tile read its last ones again. Their sums are never stored."""
        if self._present is not None:
            first = first.at_most(self._present + -count)
        return _offset(self._free, first)

    def at(self, offset: Index, further: Index = ZERO) -> emit.Place:
        """`further` is a constant once unrolled, and becomes the instruction's own offset."""
        rest, size = emit.binding_type([self._size], [1], self._element), self._size
        start = (self._start + offset).value("offset")
        unknown = ir.ShapedType.get_dynamic_stride_or_offset()
        view = memref.reinterpret_cast(rest, self._base, [start], [], [], [unknown], [size], [1])
        return view, [further]
