"""The recipes that share a precision and routes, and the resources that each one takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from candidates.allowed import Precision
from candidates.mlir import bit_width
from candidates.problem import Problem, Role
from candidates.recipes.geometry import (
    ACCUMULATOR_BYTES,
    CHUNK_BYTES,
    iterators,
    padded_pitch,
    result_pitch,
    tiles,
)
from candidates.recipes.geometry.iterators import Access, Route, shared_taps, stage_shape
from candidates.recipes.mma_sync.product.recipe import Misaligned, Schedule, route_of
from candidates.recipes.mma_sync.tensor_cores import TENSOR_CORES, WARP_SIZE
from candidates.space import SharedLayout
from candidates.space.points import Column, Floats, Mask, Points, ceil_div
from candidates.target import GpuTarget

_ADDRESS_REGISTERS = 32
_REGISTERS_PER_POINTER = 2.5
_SHIFTING_REGISTERS = 2 * CHUNK_BYTES // 4


@dataclass(frozen=True)
class Variant:
    problem: Problem
    target: GpuTarget
    precision: Precision
    misaligned: Misaligned

    @property
    def roles(self) -> tuple[Role, Role]:
        """That of `mma.sync`'s rows, and that of its columns."""
        return tiles.row_and_column_roles(self.problem.nest)

    @property
    def element_bytes(self) -> int:
        return bit_width(self.problem.types.lhs) // 8

    @property
    def slice(self) -> int:
        return TENSOR_CORES[self.problem.types.lhs].k

    def route(self, role: Role) -> Route:
        return route_of(self.problem, role, self.misaligned)

    def access(self, role: Role) -> Access:
        return self.route(role).access

    def splits_sectors(self, role: Role) -> bool:
        """Whether its copies could bypass L1, and would then read many sectors twice."""
        is_whole = self.route(role).copy_bytes == CHUNK_BYTES
        return is_whole and iterators.splits_sectors(self.problem, role)

    def tile_count(self, points: Points, role: Role) -> Column:
        def count(size: int) -> int:
            tile = tiles.tile_within(nest, role, size)
            return math.prod(math.ceil(nest.sizes[loop] / each) for loop, each in tile.items())

        nest = self.problem.nest
        return _mapped(count, points[f"tile_{role}"])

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
        k, chunk = iterators.k_iterator(self.problem, role), CHUNK_BYTES // self.element_bytes
        return _mapped(lambda tile_k: shared_taps(k, tile_k, chunk), points["tile_k"])

    def held_registers(self, points: Points, role: Role) -> Column:
        """For the next step's tile, where that passes through registers."""
        route, chunk = self.route(role), CHUNK_BYTES // self.element_bytes
        elements, threads = points[f"tile_{role}"] * points["tile_k"], self.threads(points)
        if route.access is Access.GATHERED:  # each element has one to itself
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
        chip = self.target.chip
        return np.minimum(chip.registers_per_thread, chip.register_file // self.threads(points))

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
        is_clamped = self.overhangs(points, role) & (route.access is Access.ALONG_K)
        is_irregular = ((threads % tasks != 0) | is_clamped) & (route.access is not Access.GATHERED)
        return np.asarray(ceil_div(rows * tasks, threads) * is_irregular)

    def _stage_shape(self, points: Points, role: Role) -> tuple[Column, Column]:
        free, k = points[f"tile_{role}"], points["tile_k"]
        return stage_shape(self.access(role), free, k, self.element_bytes)


def _mapped(function: Callable[[int], int], column: Column) -> Column:
    """Calls the function once for each distinct value."""
    table = np.bincount(column)
    distinct = np.flatnonzero(table)
    table[distinct] = [function(int(each)) for each in distinct]
    return table[column]
