"""The analytic model of a GPU kernel's time. It orders a space before anything is measured."""

from dataclasses import dataclass

import numpy as np

from candidates.chips import Chip
from candidates.mlir import bit_width
from candidates.points import Column, Floats, Points, ceil_div
from candidates.problem import LoopNest, Problem

_SHARED_BYTES_PER_CYCLE = 128
_SCHEDULERS_PER_UNIT = 4
_MAX_RESIDENT_WORKGROUPS = 16
_BARRIER_CYCLES = 60
_LAUNCH_US = 2.0


@dataclass(frozen=True)
class WorkgroupDemand:
    """What one workgroup of each point needs. Bytes and cycles are per step of the k loop."""

    subgroups: Column
    threads: Column
    registers_per_thread: Floats
    shared_memory_bytes: Column
    math_cycles: Floats
    global_bytes: Floats
    shared_traffic_bytes: Floats  # weighted by bank conflicts
    stages: int  # steps in flight at once


def gpu_time_us(
    problem: Problem, nest: LoopNest, points: Points, demand: WorkgroupDemand, chip: Chip
) -> Floats:
    """Time of a tiled product: waves of resident workgroups that hide one another's latency."""
    workgroups = (
        nest.volume("batch")
        * ceil_div(nest.volume("m"), points["tile_m"])
        * ceil_div(nest.volume("n"), points["tile_n"])
    )
    steps = ceil_div(nest.volume("k"), points["tile_k"])

    register_limit = np.minimum(chip.registers_per_thread, chip.register_file // demand.threads)
    registers = np.minimum(demand.registers_per_thread, register_limit)
    spill_penalty = (demand.registers_per_thread / registers) ** 2
    resident = np.minimum.reduce(
        [
            chip.register_file // (registers * demand.threads),
            chip.shared_memory_bytes // np.maximum(demand.shared_memory_bytes, 1),
            chip.threads // demand.threads,
        ]
    ).clip(1, _MAX_RESIDENT_WORKGROUPS)

    load = demand.global_bytes / chip.cache_bytes
    shared = demand.shared_traffic_bytes / _SHARED_BYTES_PER_CYCLE
    busiest_pipe = np.maximum.reduce([demand.math_cycles, shared, load])
    # A workgroup alone waits for its loads, then computes on only as many schedulers as it fills.
    schedulers = demand.subgroups / ceil_div(demand.subgroups, _SCHEDULERS_PER_UNIT)
    compute = np.maximum(demand.math_cycles * _SCHEDULERS_PER_UNIT / schedulers, shared)
    alone = (chip.memory_latency + load) / demand.stages + compute + 2 * _BARRIER_CYCLES

    full_waves, last_wave = np.divmod(ceil_div(workgroups, chip.units), resident)
    step_cycles = full_waves * np.hypot(alone, resident * busiest_pipe) + np.where(
        last_wave > 0, np.hypot(alone, last_wave * busiest_pipe), 0
    )
    cycles = np.hypot(
        (steps + 1) * step_cycles * spill_penalty,  # the epilogue costs about one more step
        _least_traffic_bytes(problem) / chip.memory_bytes,
    )
    return np.asarray(_LAUNCH_US + cycles / (1000 * chip.clock_ghz))


def _least_traffic_bytes(problem: Problem) -> float:
    batch, m, n, k = (problem.nest.volume(role) for role in ("batch", "m", "n", "k"))
    return batch * (m * k + n * k + m * n) * bit_width(problem.types.lhs) / 8
