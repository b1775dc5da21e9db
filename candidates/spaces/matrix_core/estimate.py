"""What each matrix-core point asks of the chip, for the cost model."""

import numpy as np

from candidates.cost import WorkgroupDemand, gpu_time_us
from candidates.points import Floats, Points
from candidates.spaces.matrix_core.family import BANK_ROW_BYTES, COPY_BYTES, INPUT_ROLES, Family
from candidates.spaces.matrix_core.knobs import SharedLayout

_ADDRESS_REGISTERS = 32
_SECTOR_BYTES = 64
# Fragments read straight from global memory use narrow, scattered loads.
_BYPASS_PENALTY = 2.5


def estimate_us(family: Family, points: Points) -> Floats:
    chip, k = family.target.chip, points["tile_k"]
    threads = family.threads(points)
    copied = global_bytes = shared_traffic = fragments = np.zeros(len(points))
    for operand, (role, other) in enumerate((INPUT_ROLES, INPUT_ROLES[::-1])):
        tile_bytes = points[f"tile_{role}"] * k * family.input_bytes
        row_bytes = family.row_length(points, operand) * family.input_bytes
        promoted = family.is_promoted(points, operand)
        # Every subgroup along the other role reads the tile again.
        reads = points[f"subgroups_{other}"] * _bank_conflicts(family, points, operand, row_bytes)
        wasted = np.maximum(1, _SECTOR_BYTES / row_bytes)
        global_bytes = global_bytes + tile_bytes * np.where(promoted, wasted, _BYPASS_PENALTY)
        shared_traffic = shared_traffic + tile_bytes * np.where(promoted, reads + 2, 4)
        copied = copied + tile_bytes
        fragments = fragments + tile_bytes / points[f"subgroups_{role}"] * family.intrinsic.k / k

    staging_registers = copied / threads / 4
    fragment_registers = fragments / family.target.subgroup_size / 4
    demand = WorkgroupDemand(
        subgroups=family.subgroups(points),
        threads=threads,
        registers_per_thread=_ADDRESS_REGISTERS
        + family.accumulator_registers(points)
        + np.maximum(staging_registers, fragment_registers),
        shared_memory_bytes=family.shared_memory_bytes(points),
        math_cycles=points["tile_m"]
        * points["tile_n"]
        * k
        / (chip.matrix_macs * 2 / family.input_bytes),
        global_bytes=global_bytes,
        shared_traffic_bytes=shared_traffic,
        stages=2 if family.target.is_amd else 1,
    )
    result_through_shared_memory = 1 + 0.1 * family.is_promoted(points, 2)
    time_us = gpu_time_us(family.problem, family.nest, points, demand, chip)
    return np.asarray(time_us * result_through_shared_memory)


def _bank_conflicts(family: Family, points: Points, operand: int, row_bytes: Floats) -> Floats:
    """How many passes a subgroup takes over the banks to read one fragment."""
    layout = points["shared_layout"]
    narrow = family.intrinsic.access_width * family.input_bytes < 8
    padded = 2 if narrow or not family.nest.is_k_contiguous(operand) else 1
    aliased_rows = np.gcd(row_bytes.astype(np.int64), BANK_ROW_BYTES) / COPY_BYTES
    return np.select(
        [layout == SharedLayout.padded, layout == SharedLayout.swizzled],
        [padded, 4 if narrow else 1],
        np.maximum(aliased_rows, 2),
    ).astype(np.float64)
