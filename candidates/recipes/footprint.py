"""The sizes that a recipe's code and its space must agree on."""

import math
from typing import TypeVar

from candidates.recipes.recipe import CHUNK_BYTES
from candidates.recipes.walks import Access, Walk
from candidates.space.points import Column

# These sizes serve a whole table of points as well as one recipe.
Size = TypeVar("Size", int, Column)

SUM_BYTES = 4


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


def shared_taps(k: Walk, tile_k: int, chunk: int) -> int:
    """How many gathered elements share an address: a filter's row, if steps hold whole ones."""
    if len(k.sizes) == 1:
        return chunk
    taps = k.sizes[-1]
    is_whole = taps <= chunk and tile_k % math.lcm(taps, chunk) == 0
    return taps if is_whole else math.gcd(taps, chunk)
