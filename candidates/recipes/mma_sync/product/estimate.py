"""The analytic model of a recipe's time, in cycles of one SM.

The constants were fitted to timings from an H100.
"""

import numpy as np

from candidates.allowed import Precision
from candidates.cost import (
    LINE_BYTES,
    SCHEDULERS_PER_UNIT,
    SHARED_BYTES_PER_CYCLE,
    in_waves,
    kernel_us,
    least_traffic_bytes,
    overlapped,
    resident_workgroups,
)
from candidates.recipes.geometry.iterators import ReadOrder
from candidates.recipes.mma_sync.product.legality import Variant
from candidates.recipes.mma_sync.product.recipe import Schedule, Tail
from candidates.recipes.mma_sync.tensor_cores import Cache
from candidates.space import Order, SharedLayout
from candidates.space.points import Column, Floats, Points, ceil_div

# What a recipe reaches of the rates that plain configs are held to.
_MATRIX_RATE = 1.25
_CACHE_SHARE = 0.43

_GATHER_CYCLES = 0.086  # for each element
_ADDRESS_CYCLES = 0.12  # for each gathered element that needs an address of its own
_SPLIT_LINE_POWER = 0.41  # of the cost of copying rows that are not whole cache lines
_PADDING_FACTOR = 1.82  # padded rows split every line that cp.async writes
_COPY_FACTORS = {16: 1.0, 8: 1.4, 4: 2.2, 0: 2.4}  # by the bytes of a cp.async; 0 is a shift
_SPLIT_SECTOR_FACTOR = 1.8
_REMAINDER_CYCLES = 0.03  # for each element
_RAGGED_ROW_FACTOR = 2.0

_LATENCY_CYCLES = 680.0
_BARRIER_CYCLES = 28.0
_SEQUENTIAL_CYCLES = 100.0  # until a step's first fragments arrive
_SLICE_CYCLES = 28.0  # the least that one slice takes
_START_CYCLES = 810.0
_EPILOGUE_CYCLES = 0.085  # for each element of the result
_LAUNCH_US = 1.3

_SPILL_POWER = 1.8
_PIPE_OVERLAP = 2.0
_WORKGROUP_OVERLAP = 10.0

# What these choices cost on average, beyond all that the model can explain.
_TRANSPOSED_FACTOR = 0.99
_UNPEELED_FACTOR = 1.01
_L1_FACTOR = 1.08
_TWO_STAGE_FACTOR = 1.06
_SEQUENTIAL_FACTOR = 1.05


def estimate_us(variant: Variant, points: Points, orderings: Points) -> Floats:
    """Of each ordering."""
    chip, warps, steps = variant.target.chip, variant.warps(points), variant.steps(points)
    elements = points["tile_m"] * points["tile_n"]
    passes = variant.element_bytes / 2 * (3 if variant.precision is Precision.tf32x3 else 1)
    macs = chip.matrix_macs * chip.reachable_share * _MATRIX_RATE
    math = elements * points["tile_k"] * passes / macs
    shared, loads = _traffic_cycles(variant, points)

    def step(workgroups: Column | int) -> Floats:
        """If nothing waits. Warps may not spread evenly over the schedulers."""
        busiest = ceil_div(workgroups * warps, SCHEDULERS_PER_UNIT) * SCHEDULERS_PER_UNIT / warps
        return overlapped(_PIPE_OVERLAP, math * busiest, workgroups * shared, workgroups * loads)

    epilogue = elements * _EPILOGUE_CYCLES * np.sqrt(points["subgroups_k"])
    epilogue *= np.where(variant.overhangs(points, variant.roles[1]), _RAGGED_ROW_FACTOR, 1)
    copied = (points["tile_m"] + points["tile_n"]) * points["tile_k"]
    remainder = (_LATENCY_CYCLES + copied * _REMAINDER_CYCLES) * variant.has_remainder(points)
    steps = steps + variant.has_remainder(points)
    alone = _START_CYCLES + remainder + steps * _lone_step(variant, points, step(1)) + epilogue

    def wave(workgroups: Column) -> Floats:
        return overlapped(_WORKGROUP_OVERLAP, alone, steps * step(workgroups))

    wanted, threads = variant.registers(points), variant.threads(points)
    resident = resident_workgroups(chip, threads, wanted, variant.shared_memory_bytes(points))
    cycles = in_waves(ceil_div(variant.workgroups(points), chip.units), resident, wave)
    cycles *= np.maximum(1, wanted / variant.register_limit(points)) ** _SPILL_POWER
    cycles *= np.where(points["cache"] == Cache.l1, _L1_FACTOR, 1)
    cycles *= np.where(points["stages"] <= 2, _TWO_STAGE_FACTOR, 1)
    cycles *= np.where(points["schedule"] == Schedule.sequential, _SEQUENTIAL_FACTOR, 1)
    cycles = cycles[orderings["row"]]
    cycles *= np.where(orderings["order"] == Order.transposed, _TRANSPOSED_FACTOR, 1)
    cycles *= np.where(orderings["tail"] == Tail.unpeeled, _UNPEELED_FACTOR, 1)
    memory = least_traffic_bytes(variant.problem) / chip.memory_bytes
    return kernel_us(chip, overlapped(_PIPE_OVERLAP, cycles, memory), _LAUNCH_US)


def _traffic_cycles(variant: Variant, points: Points) -> tuple[Floats, Floats]:
    """What a step asks of shared memory, and of the path from L2."""
    shared, loads = np.zeros((2, len(points)))
    padding = np.where(points["shared_layout"] == SharedLayout.padded, _PADDING_FACTOR, 1)
    for role, other in variant.roles, variant.roles[::-1]:
        elements = points[f"tile_{role}"] * points["tile_k"]
        size, access = elements * variant.element_bytes, variant.access(role)
        # It is written once, and every warp along the other role reads it.
        shared += size * (1 + points[f"subgroups_{other}"]) / SHARED_BYTES_PER_CYCLE
        if access is ReadOrder.GATHERED:
            is_addressed = variant.gather_taps(points, role) == 1
            shared += elements * (_GATHER_CYCLES + _ADDRESS_CYCLES * is_addressed)
        else:
            row = points["tile_k" if access is ReadOrder.ALONG_K else f"tile_{role}"]
            pieces = LINE_BYTES / np.gcd(row * variant.element_bytes, LINE_BYTES)
            rate = variant.target.chip.cache_bytes * _CACHE_SHARE
            is_split = (points["cache"] == Cache.l2) & variant.splits_sectors(role)
            factor = np.where(
                is_split, _SPLIT_SECTOR_FACTOR, _COPY_FACTORS[variant.route(role).copy_bytes]
            )
            loads += size / rate * pieces**_SPLIT_LINE_POWER * padding * factor
    return shared, loads


def _lone_step(variant: Variant, points: Points, busy: Floats) -> Floats:
    """A step of a workgroup that has no other to hide its waits."""
    work = overlapped(_PIPE_OVERLAP, busy, variant.slices(points) * _SLICE_CYCLES) + _BARRIER_CYCLES
    work += _SEQUENTIAL_CYCLES * (points["schedule"] == Schedule.sequential)
    lead = points["stages"] - 1
    pipelined = overlapped(_PIPE_OVERLAP, work, _LATENCY_CYCLES / np.maximum(lead, 1))
    return np.where(lead > 0, pipelined, work + _LATENCY_CYCLES)
