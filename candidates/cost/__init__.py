"""The analytic models of a GPU kernel's time. They order a space before anything is measured."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from candidates.problem import Attention, LoopNest, Problem
from candidates.space.points import Column, Floats, Points, ceil_div
from candidates.target import GpuTarget
from candidates.target.chips import Chip

SCHEDULERS_PER_UNIT = 4
LINE_BYTES, SECTOR_BYTES = 128, 32  # of the caches
SHARED_BYTES_PER_CYCLE = 128
_MAX_RESIDENT_WORKGROUPS = 16
_BARRIER_CYCLES = 160
_LAUNCH_US = 2.0
_MEMORY_LATENCIES = 3  # a load from DRAM, in loads from L2
SUSTAINED_CACHE_SHARE = 0.4  # of L2's peak rate, when every unit reads at once
_CYCLES_PER_LONE_INSTRUCTION = 2  # where a scheduler has no other subgroup to turn to
_OVERLAP = 1.4  # of waiting and working

_SOFTMAX_CYCLES = 1 / 12  # for each score
_ROW_CYCLES = 1.5  # in each step, to agree on a row's maximum
_RESCALE_CYCLES = 1 / 64  # and for each of its outputs


@dataclass(frozen=True)
class WorkgroupDemand:
    """What one workgroup of each point needs."""

    subgroups: Column
    threads: Column
    needed_registers: Floats  # per thread; having fewer means spills
    wanted_registers: Floats  # per thread; what the compiler takes if it may
    shared_memory_bytes: Column
    epilogue_cycles: Floats
    # For each step of the k loop:
    math_cycles: Floats
    global_bytes: Floats  # counting whole cache lines
    shared_traffic_bytes: Floats  # weighted by bank conflicts
    exposed_loads: Floats  # round trips to memory that a thread waits for in turn


def gpu_time_us(
    problem: Problem, nest: LoopNest, points: Points, demand: WorkgroupDemand, chip: Chip
) -> Floats:
    """Time of a tiled product: waves of resident workgroups that hide one another's latency."""
    workgroups = (
        ceil_div(nest.volume("batch"), points.columns.get("tile_g", 1))
        * ceil_div(nest.volume("m"), points["tile_m"])
        * ceil_div(nest.volume("n"), points["tile_n"])
    )
    per_unit = ceil_div(workgroups, chip.units)
    steps = ceil_div(nest.volume("k"), points["tile_k"])

    threads, shared_bytes = demand.threads, demand.shared_memory_bytes
    spill_penalty = np.maximum(1, demand.needed_registers / register_limit(chip, threads)) ** 2
    resident = resident_workgroups(chip, threads, demand.wanted_registers, shared_bytes)

    load = demand.global_bytes / chip.cache_bytes
    shared = demand.shared_traffic_bytes / SHARED_BYTES_PER_CYCLE
    busiest_pipe = np.maximum.reduce([demand.math_cycles, shared, load])
    # A workgroup alone waits for its loads, then computes on only as many schedulers as it fills.
    schedulers = demand.subgroups / ceil_div(demand.subgroups, SCHEDULERS_PER_UNIT)
    compute = demand.math_cycles * SCHEDULERS_PER_UNIT / schedulers
    alone = chip.load_latency * demand.exposed_loads + load + compute + _BARRIER_CYCLES

    step = in_waves(per_unit, resident, lambda n: overlapped(_OVERLAP, alone, n * busiest_pipe))
    loop = steps * step * spill_penalty
    memory = least_traffic_bytes(problem) / chip.memory_bytes
    cycles = np.hypot(loop + per_unit * demand.epilogue_cycles, memory)
    return kernel_us(chip, cycles)


def streaming_time_us(
    chip: Chip, traffic_bytes: Floats, workgroups: Column, threads: Column, steps: Column | int
) -> Floats:
    """Time of a kernel that memory bounds, where a thread waits for a load in each step."""
    resident = np.minimum(chip.threads // threads, 2 * _MAX_RESIDENT_WORKGROUPS)
    waves = ceil_div(workgroups, chip.units * resident)
    busy_units = np.minimum(workgroups / chip.units, 1)
    waiting = waves * steps * _MEMORY_LATENCIES * chip.load_latency
    cycles = np.hypot(traffic_bytes / (chip.memory_bytes * np.sqrt(busy_units)), waiting)
    return kernel_us(chip, cycles)


@dataclass(frozen=True)
class ThreadDemand:
    """What each point needs, where threads load their own operands and use no matrix core."""

    workgroups: Column
    threads: Column
    registers: Floats
    steps: Floats  # a thread waits for memory once in each
    instructions: Floats  # of one thread, in all
    line_reads: Floats  # of one subgroup, in all: each is a turn of the L1 cache
    cache_bytes: Floats  # that one workgroup reads from L2


def scalar_time_us(problem: Problem, demand: ThreadDemand, target: GpuTarget) -> Floats:
    """The slowest of a unit's pipes, of memory, and of waiting for it. Near ties add up."""
    chip, subgroups = target.chip, ceil_div(demand.threads, target.subgroup_size)
    lanes = subgroups * target.subgroup_size
    registers = np.minimum(demand.registers, register_limit(chip, lanes))
    resident = resident_workgroups(chip, lanes, registers, 0)
    per_unit = ceil_div(demand.workgroups, chip.units)

    issue_rate = np.minimum(chip.scalar_macs, per_unit * lanes / _CYCLES_PER_LONE_INSTRUCTION)
    busy_units = np.minimum(demand.workgroups / chip.units, 1)
    operand_bytes = sum(tensor.elements for tensor in problem.tensors) * problem.input_bytes
    bounds = [
        per_unit * lanes * demand.instructions / issue_rate * (demand.registers / registers) ** 2,
        per_unit * subgroups * demand.line_reads,
        per_unit * demand.cache_bytes / (chip.cache_bytes * SUSTAINED_CACHE_SHARE),
        operand_bytes / (chip.memory_bytes * np.sqrt(busy_units)),
        ceil_div(per_unit, resident) * demand.steps * _MEMORY_LATENCIES * chip.load_latency,
    ]
    cycles = np.linalg.norm(bounds, axis=0)
    return kernel_us(chip, cycles)


def register_limit(chip: Chip, threads: Column) -> Column:
    """For each thread of a workgroup of this size."""
    return np.minimum(chip.registers_per_thread, chip.register_file // threads)


def resident_workgroups(
    chip: Chip, threads: Column, wanted_registers: Floats, shared_memory_bytes: Column | int
) -> Column:
    """How many run side by side on one unit."""
    registers = np.minimum(wanted_registers, register_limit(chip, threads))
    by_memory = chip.shared_memory_bytes // np.maximum(shared_memory_bytes, 1)
    by_threads = np.minimum(chip.register_file // (registers * threads), chip.threads // threads)
    return np.asarray(np.minimum(by_threads, by_memory).clip(1, _MAX_RESIDENT_WORKGROUPS), np.int64)


def in_waves(per_unit: Column, resident: Column, wave: Callable[[Column], Floats]) -> Floats:
    """The time of a unit's workgroups, where `wave` gives that of so many side by side."""
    full_waves, rest = np.divmod(per_unit, resident)
    return np.asarray(full_waves * wave(resident) + np.where(rest > 0, wave(rest), 0))


def overlapped(power: float, *times: Any) -> Floats:
    """Times that run side by side. A power of 1 adds them, and infinity takes the largest."""
    return np.asarray(sum(time**power for time in times) ** (1 / power))


def kernel_us(chip: Chip, cycles: Floats, launch_us: float = _LAUNCH_US) -> Floats:
    return launch_us + cycles / (1000 * chip.clock_ghz)


def least_traffic_bytes(problem: Problem) -> float:
    batch, m, n, k = problem.nest.volumes
    return batch * (m * k + n * k + m * n) * problem.input_bytes


@dataclass(frozen=True)
class AttentionDemand:
    """What one workgroup of each point needs."""

    workgroups: Column  # how many there are
    subgroups: Column
    threads: Column
    registers: Floats
    shared_memory_bytes: Column
    macs_per_cycle: Floats | float
    waiting_cycles: float  # in each step, unless other workgroups fill them


def attention_time_us(
    problem: Attention, chip: Chip, points: Points, demand: AttentionDemand
) -> Floats:
    """Waves of workgroups that each go through all the keys."""
    m, n, k = points["tile_m"], points["tile_n"], points["tile_k"]
    widths, element_bytes = problem.head_size + n, 2
    math = m * k * (widths / demand.macs_per_cycle + _SOFTMAX_CYCLES)
    math += m * points["subgroups_k"] * (_ROW_CYCLES + n * _RESCALE_CYCLES)
    # Each subgroup along m reads all of a step's keys and values.
    shared = k * widths * element_bytes * (1 + points["subgroups_m"]) / SHARED_BYTES_PER_CYCLE
    loads = k * widths * element_bytes / (SUSTAINED_CACHE_SHARE * chip.cache_bytes)
    busy = np.sqrt(math**2 + shared**2 + loads**2)
    idle_schedulers = SCHEDULERS_PER_UNIT / np.minimum(demand.subgroups, SCHEDULERS_PER_UNIT)
    alone = 0.8 * busy * idle_schedulers + demand.waiting_cycles

    threads, per_unit = demand.threads, ceil_div(demand.workgroups, chip.units)
    resident = resident_workgroups(chip, threads, demand.registers, demand.shared_memory_bytes)
    step = in_waves(per_unit, resident, lambda count: np.hypot(alone, count * busy))
    steps = ceil_div(problem.nest.volume("k"), k) + 1  # the start and the end cost about one
    cycles = steps * step * np.maximum(1, demand.registers / register_limit(chip, threads)) ** 2
    return kernel_us(chip, cycles)
