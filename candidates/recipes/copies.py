"""Moves an input's tiles, one for each step along k, from global memory into its ring."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from iree.compiler import ir
from iree.compiler.dialects import arith, memref

from candidates.mlir.linalg_builder import constant
from candidates.recipes import emit, tensor_cores
from candidates.recipes.emit import ZERO, Index
from candidates.recipes.footprint import shared_taps
from candidates.recipes.geometry import Input
from candidates.recipes.global_memory import GlobalMemory, offset_in, split_offset
from candidates.recipes.recipe import CHUNK_BYTES, Recipe
from candidates.recipes.shared_memory import Ring
from candidates.recipes.walks import Access

_LOADS_IN_FLIGHT = 16


class Copy:
    """A tile is cut into tasks, which the threads take in turns. Steps must come in order."""

    def __init__(
        self, source: Input, memory: GlobalMemory, ring: Ring, recipe: Recipe, thread: Index
    ) -> None:
        self._source, self._memory, self._ring = source, memory, ring
        self._each_task = functools.partial(each_task, thread, recipe.threads)
        self._threads, self._tile_k, self._cache = recipe.threads, recipe.tile_k, recipe.cache
        self._steps = source.k.length // recipe.tile_k
        self._is_across = source.route.access is Access.ACROSS_K
        self._begin()

    def start(self, step: Index, stage: Index, part: Index, parts: int) -> None:
        """Called for each of several equal parts of the copy."""

    def finish(self, step: Index, stage: Index) -> None:
        """Called once all its parts are started, before the next barrier."""

    def copy_remainder(self, stage: Index) -> None:
        """What is left of k after the whole steps, and zeros for the rest of a tile."""
        ring, walk, done = self._ring, self._source.k, self._steps * self._tile_k
        is_along = self._source.route.access is Access.ALONG_K
        has_chunks = self._is_across or (
            is_along and walk.is_in_runs(ring.chunk, may_end_short=True)
        )
        run, left = ring.chunk if has_chunks else 1, walk.length - done
        runs, zero = ring.chunks * ring.chunk // run, constant(ring.element, 0)
        with self._each_task(ring.rows * runs, unroll=_LOADS_IN_FLIGHT) as (_, task):
            row, along = task // runs, task % runs * run
            places = [self._free_and_k(row, along + each) for each in range(run)]
            first, last = (
                self._memory.row(free) + offset_in(walk, k.at_most(left - 1) + done)
                for free, k in (places[0], places[-1])
            )
            found = self._unaligned(first, last) if has_chunks else [self._memory.element(first)]
            kept = [
                arith.select(emit.compare(k, "ult", left), each, zero)
                for each, (_, k) in zip(found, places, strict=True)
            ]
            emit.store(emit.vector_of(kept), *ring.element_at(stage, row, along))

    def _unaligned(self, first: Index, last: Index) -> list[ir.Value]:
        return emit.elements(self._cut(self._around(first), self._around(last), first))

    def _around(self, offset: Index, whole_chunks: Index = ZERO) -> ir.Value:
        """The aligned chunk that holds an element."""
        chunk = self._ring.chunk
        return emit.load(*self._memory.at(offset // chunk * chunk + whole_chunks), chunk)

    def _cut(self, low: ir.Value, high: ir.Value, first: Index) -> ir.Value:
        """The chunk that starts at `first`, out of the aligned ones around its ends."""
        chunk = self._ring.chunk
        return emit.shifted(low, high, first % chunk * (CHUNK_BYTES // chunk))

    def _begin(self) -> None:
        """Called once, before the first step."""

    def _free_and_k(self, row: Index, along: Index) -> tuple[Index, Index]:
        return (along, row) if self._is_across else (row, along)

    def _following(self, step: Index) -> Index:
        return (step + 1).at_most(self._steps - 1)


@contextmanager
def each_task(
    thread: Index,
    threads: int,
    tasks: int,
    part: Index = ZERO,
    parts: int = 1,
    unroll: int | None = None,
) -> Iterator[tuple[Index, Index]]:
    """A thread's turns in one part of some tasks, and its task in each."""
    turns = math.ceil(tasks / (parts * threads))
    with emit.loop("turn", 0, turns, unroll) as turn:
        turn += part * turns
        task = turn * threads + thread
        is_ragged = tasks != parts * turns * threads
        with emit.when(task, "ult", tasks) if is_ragged else nullcontext():
            yield turn, task


class _AsyncCopy(Copy):
    """A task is one cp.async, and neighbouring threads take neighbouring ones."""

    def start(self, step: Index, stage: Index, part: Index, parts: int) -> None:
        ring, tile_k, size = self._ring, self._tile_k, self._source.route.async_bytes
        run, runs = ring.chunk * size // CHUNK_BYTES, ring.chunks * CHUNK_BYTES // size
        with self._each_task(ring.rows * runs, part, parts) as (_, task):
            row, along = task // runs, task % runs * run
            free, k = self._free_and_k(row, along)
            offset = self._memory.row(free, run if self._is_across else 1)
            offset += split_offset(self._source.k, step * tile_k, k, tile_k)
            tensor_cores.copy_async(
                self._memory.at(offset), ring.element_at(stage, row, along), size, self._cache
            )


class _ShiftingCopy(Copy):
    """A task is one chunk, which it cuts out of the two aligned chunks that it overlaps.

    The registers always hold the next tile, so that its loads have a whole step to arrive.
    """

    def start(self, step: Index, stage: Index, part: Index, parts: int) -> None:
        ring = self._ring
        with self._each_task(ring.rows * ring.chunks, part, parts) as (turn, task):
            low, high = (emit.load(self._held, [turn, half, 0], ring.chunk) for half in range(2))
            place = ring.at(stage, task // ring.chunks, task % ring.chunks)
            emit.store(self._cut(low, high, self._offsets(step, task)[0]), *place)
            self._load(self._following(step), turn, task)

    def _begin(self) -> None:
        ring = self._ring
        turns = math.ceil(ring.rows * ring.chunks / self._threads)
        self._held = emit.registers("overlapped", [turns, 2, ring.chunk], ring.element)
        with self._each_task(ring.rows * ring.chunks) as (turn, task):
            self._load(ZERO, turn, task)

    def _load(self, step: Index, turn: Index, task: Index) -> None:
        *ends, whole_chunks = self._offsets(step, task)
        for half, end in enumerate(ends):
            emit.store(self._around(end, whole_chunks), self._held, [turn, half, 0])

    def _offsets(self, step: Index, task: Index) -> tuple[Index, Index, Index]:
        """Of a chunk's first and last elements, and a multiple of the chunk to add to both.

        Keeping the steps in the third lets the rest be computed once, before the loop.
        """
        ring, walk, memory = self._ring, self._source.k, self._memory
        free, k = self._free_and_k(task // ring.chunks, task % ring.chunks * ring.chunk)
        first = memory.row(free)
        last = memory.row(free + (ring.chunk - 1)) if self._is_across else first + (ring.chunk - 1)
        if len(walk.sizes) == 1:
            within, steps = offset_in(walk, k), offset_in(walk, step * self._tile_k)
        else:
            within, steps = split_offset(walk, step * self._tile_k, k, self._tile_k), ZERO
        return (first + within).named("first"), (last + within).named("last"), steps


class _Gather(Copy):
    """A task is some chunks of one row, and neighbouring threads take neighbouring rows.

    The registers always hold the next tile, so that its loads have a whole step to arrive.
    """

    def finish(self, step: Index, stage: Index) -> None:
        ring, chunks = self._ring, self._elements // self._ring.chunk
        with self._each_task(self._tasks) as (turn, task), emit.loop("chunk", 0, chunks) as chunk:
            run = emit.load(self._held, [turn, chunk * ring.chunk], ring.chunk)
            emit.store(run, *ring.at(stage, task % ring.rows, task // ring.rows * chunks + chunk))
        self._load(self._following(step))

    def _begin(self) -> None:
        ring = self._ring
        self._taps = shared_taps(self._source.k, self._tile_k, ring.chunk)
        self._elements = math.lcm(self._taps, ring.chunk)
        self._tasks = ring.rows * self._tile_k // self._elements
        turns = math.ceil(self._tasks / self._threads)
        self._held = emit.registers("gathered", [turns, self._elements], ring.element)
        self._load(ZERO)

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
            offset = self._memory.row(task % rows) + offset_in(source.k, k)
            further = windows * source.k.strides[0] + tap * source.k.strides[-1]
            element = self._memory.element(offset, further)
            memref.store(element, self._held, emit.values([turn, run * taps + tap]))


def copy_for(
    source: Input, memory: GlobalMemory, ring: Ring, recipe: Recipe, thread: Index
) -> Copy:
    route = source.route
    kind = _AsyncCopy if route.async_bytes else _ShiftingCopy if route.is_shifted else _Gather
    return kind(source, memory, ring, recipe, thread)
