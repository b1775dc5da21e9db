"""How a recipe's tile lies over the loops of the result, and where the last one may overhang.

Tensor cores give each thread neighbouring columns, so whichever of m and n is contiguous in the
result becomes the columns, and the other the rows.
"""

import math

from candidates.problem import LoopNest, Role
from candidates.space.tiling import spread_tile, tile_sizes

_LONG_LOOP = 128
_ROW_MULTIPLE = 16  # that every tensor core's rows come in


def row_and_column_roles(nest: LoopNest) -> tuple[Role, Role]:
    return ("n", "m") if nest.contiguous[2] in nest.m else ("m", "n")


def tiled_loops(nest: LoopNest, role: Role) -> tuple[int, ...]:
    """A tile reaches no further out than the last dynamic loop, or a long and odd innermost one."""
    loops = nest.loops(role)
    if nest.sizes[loops[-1]] > _LONG_LOOP and nest.sizes[loops[-1]] % _ROW_MULTIPLE:
        return loops[-1:]
    return loops[max((i for i, loop in enumerate(loops) if loop in nest.dynamic), default=0) :]


def overhang_loop(nest: LoopNest, role: Role) -> int | None:
    """The last tile may overhang the only loop that is tiled, or the rows' last dynamic one."""
    loop, *others = tiled_loops(nest, role)
    is_rows = role == row_and_column_roles(nest)[0]
    return loop if (is_rows if loop in nest.dynamic else not others) else None


def inner_extents(nest: LoopNest, role: Role) -> list[int]:
    """Those of the tiled loops that are static."""
    return [nest.sizes[loop] for loop in tiled_loops(nest, role) if loop not in nest.dynamic] or [1]


def tile_within(nest: LoopNest, role: Role, size: int) -> dict[int, int]:
    """The workgroup's tile, by loop. If it must divide the loops, it may fall short of `size`."""
    outermost, *inner = tiled_loops(nest, role)
    whole = {loop: nest.sizes[loop] for loop in inner}
    row = math.prod(whole.values())
    if overhang_loop(nest, role) is not None and size >= row:
        steps = size // row if outermost in nest.dynamic else min(size, nest.sizes[outermost])
        return dict.fromkeys(nest.loops(role), 1) | {outermost: steps} | whole
    return spread_tile(nest, role, tile_sizes(inner_extents(nest, role), 1, size)[-1])
