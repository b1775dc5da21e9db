"""The analytic model of an attention's time: waves of workgroups that each walk all the keys."""

from dataclasses import dataclass

import numpy as np

from candidates.cost import SCHEDULERS_PER_UNIT, resident_workgroups
from candidates.problem import Attention
from candidates.space.points import Column, Floats, Points, ceil_div
from candidates.target.chips import Chip

_SHARED_BYTES_PER_CYCLE = 128
_SOFTMAX_CYCLES = 1 / 12  # for each score
_ROW_CYCLES = 1.5  # in each step, to agree on a row's maximum
_RESCALE_CYCLES = 1 / 64  # and for each of its outputs
_CACHE_SHARE = 0.4
_LAUNCH_US = 2.0


@dataclass(frozen=True)
class Demand:
    """What one workgroup of each point needs."""

    workgroups: Column  # how many there are
    subgroups: Column
    threads: Column
    registers: Floats
    shared_memory_bytes: Column
    macs_per_cycle: Floats | float
    waiting_cycles: float  # in each step, unless other workgroups fill them


def time_us(problem: Attention, chip: Chip, points: Points, demand: Demand) -> Floats:
    m, n, k = points["tile_m"], points["tile_n"], points["tile_k"]
    widths, element_bytes = problem.head_size + n, 2
    math = m * k * (widths / demand.macs_per_cycle + _SOFTMAX_CYCLES)
    math += m * points["subgroups_k"] * (_ROW_CYCLES + n * _RESCALE_CYCLES)
    # Each subgroup along m reads all of a step's keys and values.
    shared = k * widths * element_bytes * (1 + points["subgroups_m"]) / _SHARED_BYTES_PER_CYCLE
    loads = k * widths * element_bytes / (_CACHE_SHARE * chip.cache_bytes)
    busy = np.sqrt(math**2 + shared**2 + loads**2)
    idle_schedulers = SCHEDULERS_PER_UNIT / np.minimum(demand.subgroups, SCHEDULERS_PER_UNIT)
    alone = 0.8 * busy * idle_schedulers + demand.waiting_cycles

    limit = np.minimum(chip.registers_per_thread, chip.register_file // demand.threads)
    registers = np.minimum(demand.registers, limit)
    resident = resident_workgroups(chip, demand.threads, registers, demand.shared_memory_bytes)
    full_waves, rest = np.divmod(ceil_div(demand.workgroups, chip.units), resident)
    step = full_waves * np.hypot(alone, resident * busy) + (rest > 0) * np.hypot(alone, rest * busy)
    steps = ceil_div(problem.nest.volume("k"), k) + 1  # the start and the end cost about one
    cycles = steps * step * np.maximum(1, demand.registers / limit) ** 2
    return np.asarray(_LAUNCH_US + cycles / (1000 * chip.clock_ghz))
