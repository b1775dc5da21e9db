"""The recipes for one problem, and the resources that each one takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from candidates.choices import SharedLayout
from candidates.mlir import bit_width
from candidates.points import Column, Floats, Points, ceil_div
from candidates.problem import Problem, Role
from candidates.recipes import geometry
from candidates.recipes.footprint import (
    SUM_BYTES,
    padded_pitch,
    result_pitch,
    shared_taps,
    stage_shape,
)
from candidates.recipes.geometry import Access
from candidates.recipes.recipe import CHUNK_BYTES, SLICE_BYTES, WARP_SIZE, Precision, Schedule
from candidates.target import GpuTarget

_ADDRESS_REGISTERS = 32
_REGISTERS_PER_POINTER = 2.5


@dataclass(frozen=True)
class Family:
    problem: Problem
    target: GpuTarget
    precision: Precision

    @property
    def roles(self) -> tuple[Role, Role]:
        """That of `mma.sync`'s rows, and that of its columns."""
        return geometry.row_and_column_roles(self.problem.nest)

    @property
    def element_bytes(self) -> int:
        return bit_width(self.problem.types.lhs) // 8

    @property
    def slice(self) -> int:
        return SLICE_BYTES // self.element_bytes

    def access(self, role: Role) -> Access:
        return geometry.access_of(self.problem, role)

    def tile_count(self, points: Points, role: Role) -> Column:
        def covered(size: int) -> int:
            return math.prod(geometry.tile_within(self.problem, role, size).values())

        return ceil_div(self.problem.nest.volume(role), _mapped(covered, points[f"tile_{role}"]))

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
        return self.problem.nest.volume("k") // points["tile_k"]

    def sum_registers(self, points: Points) -> Column:
        return self.warp_tile(points, "m") * self.warp_tile(points, "n") // WARP_SIZE

    def gather_taps(self, points: Points, role: Role) -> Column:
        k, chunk = geometry.k_walk(self.problem, role), CHUNK_BYTES // self.element_bytes
        return _mapped(lambda tile_k: shared_taps(k, tile_k, chunk), points["tile_k"])

    def gathered_per_thread(self, points: Points, role: Role) -> Column:
        """Elements in each step. Each has a register to itself."""
        if self.access(role) is not Access.GATHERED:
            return np.zeros(len(points), int)
        task = np.lcm(self.gather_taps(points, role), CHUNK_BYTES // self.element_bytes)
        elements = points[f"tile_{role}"] * points["tile_k"]
        return ceil_div(elements, task * self.threads(points)) * task

    def registers(self, points: Points) -> Floats:
        """The fewest with which a thread runs as its schedule means it to."""
        fragments = (self.warp_tile(points, "m") + self.warp_tile(points, "n")) / 4
        fragments *= np.where(points["schedule"] == Schedule.interleaved, 2, 1.25)
        gathered = sum(self.gathered_per_thread(points, role) for role in self.roles)
        pointers = sum(self._copy_pointers(points, role) for role in self.roles)
        addresses = _ADDRESS_REGISTERS + _REGISTERS_PER_POINTER * pointers
        return np.asarray(addresses + self.sum_registers(points) + fragments + gathered)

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
        return np.maximum(stage * points["stages"], rows * result_pitch(columns) * SUM_BYTES)

    def _copy_pointers(self, points: Points, role: Role) -> Column:
        """A thread's copies share one address only if they are a constant distance apart."""
        rows, chunks = self._stage_shape(points, role)
        threads, is_copied = self.threads(points), self.access(role) is not Access.GATHERED
        nest = self.problem.nest
        overhangs = (nest.volume(role) % points[f"tile_{role}"] != 0) | (not nest.is_static(role))
        is_irregular = (threads % chunks != 0) | (overhangs & (self.access(role) is Access.ALONG_K))
        return np.asarray(ceil_div(rows * chunks, threads) * (is_irregular & is_copied))

    def _stage_shape(self, points: Points, role: Role) -> tuple[Column, Column]:
        free, k = points[f"tile_{role}"], points["tile_k"]
        return stage_shape(self.access(role), free, k, self.element_bytes)


def _mapped(function: Callable[[int], int], column: Column) -> Column:
    """Calls the function once for each distinct value."""
    distinct, positions = np.unique(column, return_inverse=True)
    return np.array([function(int(each)) for each in distinct], np.int64)[positions]
