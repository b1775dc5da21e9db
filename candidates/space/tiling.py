"""The ways to tile one role of a loop nest, and how a tile spreads over that role's loops.

A role such as a convolution's pixels has several loops. Its tile is one number all the same: it
fills the innermost loop first, and then takes whole rows of the next.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from candidates.problem import LoopNest, Role
from candidates.space.points import Column, Points, divisors, map_column, powers_of_two

# A size that this divides has enough exact tilings for padded ones never to pay.
_WELL_ALIGNED = 64


def tile_sizes(extents: Sequence[int], unit: int, limit: int, padded: bool = False) -> list[int]:
    """Tiles, in elements, made of whole `unit`s. With `padded`, they may overhang odd sizes."""
    *outer, inner = extents
    row_units, max_units = math.ceil(inner / unit), limit // unit
    units: set[int] = set()
    if padded or inner % unit == 0:
        units.update(divisors(row_units, max_units))
        full = row_units
        for extent in reversed(outer):
            units.update(full * rows for rows in divisors(extent, max_units // full))
            full *= extent
    if padded and inner % _WELL_ALIGNED:
        units.update(powers_of_two(min(row_units, max_units)))
    return [count * unit for count in sorted(units)]


def split_points(role: Role, tiles: Sequence[int], unit: int, max_parts: int, part: str) -> Points:
    """Each tile with each number of equal parts, of whole `unit`s, that it splits into."""
    rows = ((tile, parts) for tile in tiles for parts in divisors(tile // unit, max_parts))
    return Points.of_rows([f"tile_{role}", f"{part}_{role}"], rows)


def spread_tile(nest: LoopNest, role: Role, tile: int, unit: int = 1) -> dict[int, int]:
    """The tile's size along each of the role's loops, in elements."""
    return spread_over(nest, nest.loops(role), tile, unit)


def spread_over(nest: LoopNest, loops: Sequence[int], tile: int, unit: int = 1) -> dict[int, int]:
    if not loops:
        return {}
    *outer, inner = loops
    sizes = {inner: min(tile, math.ceil(nest.sizes[inner] / unit) * unit)}
    rows = tile // sizes[inner]
    for loop in reversed(outer):
        sizes[loop] = min(rows, nest.sizes[loop])
        rows //= sizes[loop]
    return dict(reversed(sizes.items()))


def in_units(tile: Mapping[int, int], unit: int) -> dict[int, int]:
    """A spread tile with its innermost size counted in `unit`s."""
    inner = list(tile)[-1]
    return {**tile, inner: tile[inner] // unit}


def spread_parts(tile: Mapping[int, int], parts: int) -> dict[int, int]:
    """How many parts each loop of a tile is cut into. Outer loops are cut first."""
    counts = {}
    for loop, size in tile.items():
        counts[loop] = math.gcd(size, parts)
        parts //= counts[loop]
    return counts


def part_sizes(tile: Mapping[int, int], parts: int) -> dict[int, int]:
    return {loop: tile[loop] // count for loop, count in spread_parts(tile, parts).items()}


def per_loop(nest: LoopNest, sizes: Mapping[int, int], default: int = 0) -> list[int]:
    return [sizes.get(loop, default) for loop in range(len(nest.sizes))]


def innermost(nest: LoopNest, others: int = 1, **sizes: int | str) -> list[int]:
    """For each loop: a named role's size on its innermost one, and `others` on the rest of them."""
    tile: dict[int, int] = {}
    for role, size in sizes.items():
        loops = getattr(nest, role)
        tile |= dict.fromkeys(loops, others) | dict.fromkeys(loops[-1:], int(size))
    return per_loop(nest, tile)


def basis(
    nest: LoopNest,
    counts: Mapping[int, int],
    loops: Sequence[int] = (),
    fastest: Sequence[int] = (),
) -> list[list[int]]:
    """Shares out subgroups or lanes: the counts from slowest to fastest, and each loop's place.

    `loops` are those of an op that has only some of the nest's.
    """
    every = range(len(nest.sizes))
    order = [*(loop for loop in every if loop not in fastest), *fastest]
    return [[counts.get(loop, 1) for loop in order], list(map(order.index, loops or every))]


def tile_counts(
    nest: LoopNest, role: Role, sizes: Column, tile_of: Callable[[int], Mapping[int, int]]
) -> Column:
    """How many tiles of each size cover a role."""

    def count(size: int) -> int:
        tile = tile_of(size)
        return math.prod(math.ceil(nest.sizes[i] / tile.get(i, 1)) for i in nest.loops(role))

    return map_column(count, sizes)


def padding_entry(nest: LoopNest, tile: Mapping[int, int]) -> dict[str, list[int]]:
    """What a `TileAndFuse` config needs if its tile overhangs the loops."""
    is_exact = all(nest.is_divided_by(loop, size) for loop, size in tile.items())
    return {} if is_exact else {"padding": per_loop(nest, tile)}
