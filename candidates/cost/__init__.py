"""The analytic model of a GPU kernel's time. It orders a space before anything is measured."""

from dataclasses import dataclass

import numpy as np

from candidates.mlir import bit_width
from candidates.problem import LoopNest, Problem
from candidates.space.points import Column, Floats, Points, ceil_div
from candidates.target import GpuTarget
from candidates.target.chips import Chip

SCHEDULERS_PER_UNIT = 4
_SHARED_BYTES_PER_CYCLE = 128
_MAX_RESIDENT_WORKGROUPS = 16
_BARRIER_CYCLES = 160
_LAUNCH_US = 2.0
_MEMORY_LATENCIES = 3  # a load from DRAM, in loads from L2
_SUSTAINED_CACHE_SHARE = 0.4  # of L2's peak rate, when every unit reads at once
_CYCLES_PER_LONE_INSTRUCTION = 2  # where a scheduler has no other subgroup to turn to
# How well waiting and working overlap: 1 adds the two times, and infinity takes the larger.
_OVERLAP = 1.4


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

    register_limit = np.minimum(chip.registers_per_thread, chip.register_file // demand.threads)
    spill_penalty = np.maximum(1, demand.needed_registers / register_limit) ** 2
    registers = np.minimum(demand.wanted_registers, register_limit)
    resident = resident_workgroups(chip, demand.threads, registers, demand.shared_memory_bytes)

    load = demand.global_bytes / chip.cache_bytes
    shared = demand.shared_traffic_bytes / _SHARED_BYTES_PER_CYCLE
    busiest_pipe = np.maximum.reduce([demand.math_cycles, shared, load])
    # A workgroup alone waits for its loads, then computes on only as many schedulers as it fills.
    schedulers = demand.subgroups / ceil_div(demand.subgroups, SCHEDULERS_PER_UNIT)
    compute = demand.math_cycles * SCHEDULERS_PER_UNIT / schedulers
    alone = chip.load_latency * demand.exposed_loads + load + compute + _BARRIER_CYCLES

    def wave(size: Column) -> Floats:
        overlapped = (alone**_OVERLAP + (size * busiest_pipe) ** _OVERLAP) ** (1 / _OVERLAP)
        return np.where(size > 0, overlapped, 0)

    full_waves, last_wave = np.divmod(per_unit, resident)
    loop = steps * (full_waves * wave(resident) + wave(last_wave)) * spill_penalty
    memory = least_traffic_bytes(problem) / chip.memory_bytes
    cycles = np.hypot(loop + per_unit * demand.epilogue_cycles, memory)
    return np.asarray(_LAUNCH_US + cycles / (1000 * chip.clock_ghz))


def streaming_time_us(
    chip: Chip, traffic_bytes: Floats, workgroups: Column, threads: Column, steps: Column | int
) -> Floats:
    """Time of a kernel that memory bounds, where a thread waits for a load in each step."""
    resident = np.minimum(chip.threads // threads, 2 * _MAX_RESIDENT_WORKGROUPS)
    waves = ceil_div(workgroups, chip.units * resident)
    busy_units = np.minimum(workgroups / chip.units, 1)
    waiting = waves * steps * _MEMORY_LATENCIES * chip.load_latency
    cycles = np.hypot(traffic_bytes / (chip.memory_bytes * np.sqrt(busy_units)), waiting)
    return np.asarray(_LAUNCH_US + cycles / (1000 * chip.clock_ghz))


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
    limit = np.minimum(chip.registers_per_thread, chip.register_file // lanes)
    registers = np.minimum(demand.registers, limit)
    resident = resident_workgroups(chip, lanes, registers, np.zeros_like(lanes))
    per_unit = ceil_div(demand.workgroups, chip.units)

    issue_rate = np.minimum(chip.scalar_macs, per_unit * lanes / _CYCLES_PER_LONE_INSTRUCTION)
    busy_units = np.minimum(demand.workgroups / chip.units, 1)
    bounds = [
        per_unit * lanes * demand.instructions / issue_rate * (demand.registers / registers) ** 2,
        per_unit * subgroups * demand.line_reads,
        per_unit * demand.cache_bytes / (chip.cache_bytes * _SUSTAINED_CACHE_SHARE),
        operand_bytes(problem) / (chip.memory_bytes * np.sqrt(busy_units)),
        ceil_div(per_unit, resident) * demand.steps * _MEMORY_LATENCIES * chip.load_latency,
    ]
    cycles = np.linalg.norm(bounds, axis=0)
    return np.asarray(_LAUNCH_US + cycles / (1000 * chip.clock_ghz))


def resident_workgroups(
    chip: Chip, threads: Column, registers: Floats, shared_memory_bytes: Column
) -> Column:
    """How many run side by side on one unit."""
    limits = [
        chip.register_file // (registers * threads),
        chip.shared_memory_bytes // np.maximum(shared_memory_bytes, 1),
        chip.threads // threads,
    ]
    return np.asarray(np.minimum.reduce(limits).clip(1, _MAX_RESIDENT_WORKGROUPS), np.int64)


def least_traffic_bytes(problem: Problem) -> float:
    batch, m, n, k = (problem.nest.volume(role) for role in ("batch", "m", "n", "k"))
    return batch * (m * k + n * k + m * n) * bit_width(problem.types.lhs) / 8


def operand_bytes(problem: Problem) -> float:
    return sum(each.elements for each in problem.tensors) * bit_width(problem.types.lhs) / 8
