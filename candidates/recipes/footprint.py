"""The sizes that a recipe's code and its space must agree on."""

import math
from typing import TypeVar

from candidates.points import Column
from candidates.recipes.recipe import CHUNK_BYTES
from candidates.recipes.walks import Access, Route, Walk

# These sizes serve a whole table of points as well as one recipe.
Size = TypeVar("Size", int, Column)

SUM_BYTES = 4
RAW_PERIOD = 8  # rows
RAW_SLICES = 2  # that a thread reads as one run of a raw row


def stage_shape(route: Route, free: Size, k: Size, element_bytes: int) -> tuple[Size, Size]:
    """A stage's rows, and the chunks in each. A row is what one copy or gather runs along."""
    if route.raw_alignment:
        return free * 0 + RAW_PERIOD, _raw_row_chunks(route, free, k * element_bytes // CHUNK_BYTES)
    rows, width = (k, free) if route.access is Access.ACROSS_K else (free, k)
    return rows, width * element_bytes // CHUNK_BYTES


def _raw_row_chunks(route: Route, free: Size, chunks: Size) -> Size:
    """Every eighth row is misaligned alike. Those lie end to end, each with one chunk more.

    Of eight rows in turn, two start at the same word of a chunk. They must lie 16 banks apart.
    """
    needed = free // RAW_PERIOD * (chunks + 1)
    return needed | 1 if route.raw_alignment == 4 else (needed + 3) // 8 * 8 + 4


def padded_pitch(chunks: Size) -> Size:
    """Rows of an odd number of chunks all start in different banks."""
    return chunks | 1


def result_pitch(columns: Size) -> Size:
    """Half a warp stores eight sums in each of four rows, and these must not share banks."""
    return columns | 8


def shared_taps(k: Walk, tile_k: int, chunk: int) -> int:
    """How many gathered elements share an address: a filter's row, if steps hold whole ones."""
    if len(k.sizes) == 1:
        return chunk
    taps = k.sizes[-1]
    is_whole = taps <= chunk and tile_k % math.lcm(taps, chunk) == 0
    return taps if is_whole else math.gcd(taps, chunk)
