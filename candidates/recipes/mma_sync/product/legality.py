"""Enumerates the recipes that fit a problem and a target, by the resources that each one takes."""

import math
from dataclasses import dataclass

import numpy as np

from candidates.allowed import Precision
from candidates.cost import register_limit
from candidates.problem import Conv, Problem, Role
from candidates.recipes.geometry import (
    ACCUMULATOR_BYTES,
    CHUNK_BYTES,
    padded_pitch,
    result_pitch,
)
from candidates.recipes.geometry.iterators import (
    ReadOrder,
    Route,
    k_iterator,
    shared_taps,
    splits_sectors,
    stage_shape,
)
from candidates.recipes.geometry.tiles import (
    inner_extents,
    overhang_loop,
    row_and_column_roles,
    tile_within,
    tiled_loops,
)
from candidates.recipes.mma_sync.product.recipe import Misaligned, Schedule, Tail, route_of
from candidates.recipes.mma_sync.tensor_cores import (
    MMA_COLUMNS,
    MMA_ROWS,
    TENSOR_CORES,
    WARP_SIZE,
    Cache,
)
from candidates.space import Order, SharedLayout
from candidates.space.points import (
    Column,
    Floats,
    Mask,
    Points,
    ceil_div,
    divisors,
    map_column,
    powers_of_two,
)
from candidates.space.tiling import split_points, tile_counts, tile_sizes
from candidates.target import GpuTarget

_ADDRESS_REGISTERS = 32
_REGISTERS_PER_POINTER = 2.5
_SHIFTING_REGISTERS = 2 * CHUNK_BYTES // 4

_MAX_TILE = 320
_AMPLE_TILE = 64  # where one this large is exact, padding others never pays
_AMPLE_SLICES = 2
_MAX_WARPS = 16
_MAX_WARP_TILE = 128
_MAX_WARPS_K = 8
_MAX_SLICES = 9
_MAX_MMAS_PER_STEP = 320  # for a warp; more would only take longer to compile
_MAX_COPIES_PER_STEP = 24  # of 16 bytes, for a thread
_STAGES = (1, 2, 3, 4, 5, 6, 8)
# The compiler can shed a few registers by reordering, before it spills.
_SPARE_REGISTERS = 16


@dataclass(frozen=True)
class Variant:
    """The recipes that share a precision, and the routes of their inputs."""

    problem: Problem
    target: GpuTarget
    precision: Precision
    misaligned: Misaligned

    @property
    def roles(self) -> tuple[Role, Role]:
        """That of `mma.sync`'s rows, and that of its columns."""
        return row_and_column_roles(self.problem.nest)

    @property
    def element_bytes(self) -> int:
        return self.problem.input_bits // 8

    @property
    def slice(self) -> int:
        return TENSOR_CORES[self.problem.types.lhs].k

    def route(self, role: Role) -> Route:
        return route_of(self.problem, role, self.misaligned)

    def access(self, role: Role) -> ReadOrder:
        return self.route(role).access

    def splits_sectors(self, role: Role) -> bool:
        """Whether its copies could bypass L1, and would then read many sectors twice."""
        is_whole = self.route(role).copy_bytes == CHUNK_BYTES
        return is_whole and splits_sectors(self.problem, role)

    def tile_count(self, points: Points, role: Role) -> Column:
        nest, sizes = self.problem.nest, points[f"tile_{role}"]
        return tile_counts(nest, role, sizes, lambda size: tile_within(nest, role, size))

    def overhangs(self, points: Points, role: Role) -> Mask:
        nest, tile = self.problem.nest, points[f"tile_{role}"]
        return np.asarray(
            (self.tile_count(points, role) * tile != nest.volume(role)) | (not nest.is_static(role))
        )

    def workgroups(self, points: Points) -> Column:
        m, n = (self.tile_count(points, role) for role in self.roles)
        return self.problem.nest.volume("batch") * m * n

    def warps(self, points: Points) -> Column:
        return points["subgroups_m"] * points["subgroups_n"] * points["subgroups_k"]

    def threads(self, points: Points) -> Column:
        return self.warps(points) * WARP_SIZE

    def warp_tile(self, points: Points, role: Role) -> Column:
        return points[f"tile_{role}"] // points[f"subgroups_{role}"]

    def slices(self, points: Points) -> Column:
        """That each warp multiplies in a step."""
        return self.warp_tile(points, "k") // self.slice

    def steps(self, points: Points) -> Column:
        """The whole ones."""
        return self.problem.nest.volume("k") // points["tile_k"]

    def has_remainder(self, points: Points) -> Mask:
        return np.asarray(self.problem.nest.volume("k") % points["tile_k"] != 0)

    def accumulator_registers(self, points: Points) -> Column:
        return self.warp_tile(points, "m") * self.warp_tile(points, "n") // WARP_SIZE

    def gather_taps(self, points: Points, role: Role) -> Column:
        k, chunk = k_iterator(self.problem, role), CHUNK_BYTES // self.element_bytes
        return map_column(lambda tile_k: shared_taps(k, tile_k, chunk), points["tile_k"])

    def held_registers(self, points: Points, role: Role) -> Column:
        """For the next step's tile, where that passes through registers."""
        route, chunk = self.route(role), CHUNK_BYTES // self.element_bytes
        elements, threads = points[f"tile_{role}"] * points["tile_k"], self.threads(points)
        if route.access is ReadOrder.GATHERED:  # each element has one to itself
            task = np.lcm(self.gather_taps(points, role), chunk)
            return ceil_div(elements, task * threads) * task
        return ceil_div(elements, chunk * threads) * _SHIFTING_REGISTERS * route.is_shifted

    def registers(self, points: Points) -> Floats:
        """The fewest with which a thread runs as its schedule means it to."""
        fragments = (self.warp_tile(points, "m") + self.warp_tile(points, "n")) / 4
        fragments *= np.where(points["schedule"] == Schedule.interleaved, 2, 1.25)
        held = sum(self.held_registers(points, role) for role in self.roles)
        pointers = sum(self._copy_pointers(points, role) for role in self.roles)
        addresses = _ADDRESS_REGISTERS + _REGISTERS_PER_POINTER * pointers
        return np.asarray(addresses + self.accumulator_registers(points) + fragments + held)

    def register_limit(self, points: Points) -> Column:
        return register_limit(self.target.chip, self.threads(points))

    def shared_memory_bytes(self, points: Points) -> Column:
        stage = np.zeros(len(points), int)
        for role in self.roles:
            rows, chunks = self._stage_shape(points, role)
            is_padded = points["shared_layout"] == SharedLayout.padded
            stage += rows * np.where(is_padded, padded_pitch(chunks), chunks) * CHUNK_BYTES
        rows, columns = (points[f"tile_{role}"] for role in self.roles)
        return np.maximum(
            stage * points["stages"], rows * result_pitch(columns) * ACCUMULATOR_BYTES
        )

    def _copy_pointers(self, points: Points, role: Role) -> Column:
        """A thread's copies share one address only if they are a constant distance apart."""
        rows, chunks = self._stage_shape(points, role)
        route, threads = self.route(role), self.threads(points)
        tasks = chunks * CHUNK_BYTES // (route.copy_bytes or CHUNK_BYTES)  # in a row
        is_clamped = self.overhangs(points, role) & (route.access is ReadOrder.ALONG_K)
        is_copied = route.access is not ReadOrder.GATHERED
        is_irregular = ((threads % tasks != 0) | is_clamped) & is_copied
        return np.asarray(ceil_div(rows * tasks, threads) * is_irregular)

    def _stage_shape(self, points: Points, role: Role) -> tuple[Column, Column]:
        free, k = points[f"tile_{role}"], points["tile_k"]
        return stage_shape(self.access(role), free, k, self.element_bytes)


def legal_points(variant: Variant) -> Points:
    """Without their tails and orders, which multiply them and hardly change an estimate."""
    is_async = any(variant.route(role).copy_bytes for role in variant.roles)
    stages = _STAGES if is_async else _STAGES[:2]  # registers are only ever one step ahead
    points = _tilings(variant).vary(stages=stages, schedule=Schedule)
    is_interleaved = points["schedule"] == Schedule.interleaved
    points = points.select(
        (points["stages"] <= variant.steps(points))
        & (~is_interleaved | ((points["stages"] > 1) & (variant.slices(points) > 1)))
        & (variant.registers(points) <= variant.register_limit(points) + _SPARE_REGISTERS)
    ).vary(shared_layout=(SharedLayout.padded, SharedLayout.swizzled))
    fits = variant.shared_memory_bytes(points) <= variant.target.max_shared_memory_bytes
    return points.select(fits).vary(cache=_caches(variant))


def orderings(variant: Variant, points: Points) -> Points:
    """Each legal `tail` and `order` of each `row` of the points."""
    has_grid, is_pipelined = _has_two_dimensional_grid(variant, points), points["stages"] > 1
    found = Points({"row": np.arange(len(points))}).vary(tail=Tail, order=Order)
    return found.select(
        ((found["tail"] == Tail.unpeeled) | is_pipelined[found["row"]])
        & ((found["order"] == Order.default) | has_grid[found["row"]])
    )


def _caches(variant: Variant) -> list[Cache]:
    """L1 can pay only where something is read twice: a split sector, or a window's pixels."""
    has_chunks = any(variant.route(role).copy_bytes == CHUNK_BYTES for role in variant.roles)
    reads_twice = isinstance(variant.problem, Conv) or any(
        map(variant.splits_sectors, variant.roles)
    )
    return list(Cache) if has_chunks and reads_twice else [Cache.l2]


def _tilings(variant: Variant) -> Points:
    rows, columns = variant.roles
    points = _splits(variant, rows, MMA_ROWS).cross(_splits(variant, columns, MMA_COLUMNS))
    points = points.vary(subgroups_k=powers_of_two(_MAX_WARPS_K))
    warps, workgroups = variant.warps(points), variant.workgroups(points)
    # Warps share out k only to fill a chip that the result's tiles leave idle.
    needs_k = (
        workgroups * points["subgroups_m"] * points["subgroups_n"] < variant.target.chip.units * 8
    )
    points = points.select(
        (warps <= _MAX_WARPS)
        & (variant.accumulator_registers(points) < variant.register_limit(points))
        & ((points["subgroups_k"] == 1) | needs_k)
    )

    points = points.vary(tile_k=_k_tiles(variant))
    mmas = variant.slices(points) * variant.accumulator_registers(points) // 4
    copied = (points["tile_m"] + points["tile_n"]) * points["tile_k"] * variant.element_bytes
    return points.select(
        (points["tile_k"] % (points["subgroups_k"] * variant.slice) == 0)
        & (variant.slices(points) <= _MAX_SLICES)
        & (mmas <= _MAX_MMAS_PER_STEP)
        & (copied <= _MAX_COPIES_PER_STEP * CHUNK_BYTES * variant.threads(points))
    )


def _splits(variant: Variant, role: Role, unit: int) -> Points:
    points = split_points(role, _tiles(variant, role, unit), unit, _MAX_WARPS, "subgroups")
    return points.select(variant.warp_tile(points, role) <= _MAX_WARP_TILE)


def _k_tiles(variant: Variant) -> list[int]:
    """A step with a remainder is slower, so there are such only where the others are poor."""
    k, unit = variant.problem.nest.volume("k"), variant.slice
    exact = divisors(k // unit, _MAX_SLICES * _MAX_WARPS_K) if k % unit == 0 else []
    is_ample = k % (_AMPLE_SLICES * unit) == 0
    others = [] if is_ample else powers_of_two(min(k // unit, _MAX_SLICES * _MAX_WARPS_K))
    return [count * unit for count in sorted({*exact, *others})]


def _tiles(variant: Variant, role: Role, unit: int) -> list[int]:
    nest = variant.problem.nest
    dividing = tile_sizes(inner_extents(nest, role), 1, _MAX_TILE)
    exact = [tile for tile in dividing if tile % unit == 0]
    if overhang_loop(nest, role) is not None:
        outermost, *inner = (nest.sizes[loop] for loop in tiled_loops(nest, role))
        if role == variant.roles[1] and outermost % _AMPLE_TILE == 0:
            return exact  # a ragged row costs the epilogue more than a missing one
        row = math.prod(inner)
        whole = (tile for tile in _overhanging_tiles(outermost * row, unit) if tile % row == 0)
        if tiles := sorted({*exact, *whole}):
            return tiles
    if variant.access(role) is ReadOrder.ACROSS_K or max(exact, default=0) >= _AMPLE_TILE:
        return exact
    # Such as the pixels of 14x14 images. Rounding up to two units lets two warps share the tile.
    useful = [tile for tile in dividing if tile >= min(unit, dividing[-1])]
    return sorted({math.ceil(tile / step) * step for tile in useful for step in (unit, 2 * unit)})


def _overhanging_tiles(extent: int, unit: int) -> list[int]:
    """Those that are the smallest to cover the extent in their number of tiles, and round ones."""
    counts = {math.ceil(extent / tile) for tile in range(MMA_ROWS, _MAX_TILE + 1, MMA_ROWS)}
    least = [math.ceil(extent / count / MMA_ROWS) * MMA_ROWS for count in counts]
    round_ones = [tile for tile in powers_of_two(min(2 * extent - 1, _MAX_TILE)) if tile >= unit]
    return [*least, *round_ones] if extent > unit else [unit]


def _has_two_dimensional_grid(variant: Variant, points: Points) -> Mask:
    m, n = (variant.tile_count(points, role) > 1 for role in variant.roles)
    return m & n
