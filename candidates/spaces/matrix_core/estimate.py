"""What each matrix-core point asks of the chip, for the cost model.

The constants were fitted to timings from a Hopper GPU.
"""

import numpy as np

from candidates.cost import LINE_BYTES, WorkgroupDemand, gpu_time_us
from candidates.problem import INPUT_ROLES, Conv
from candidates.space import SharedLayout
from candidates.space.points import Column, Floats, Points
from candidates.spaces.matrix_core.form import BANK_ROW_BYTES, COPY_BYTES, Form

_ADDRESS_REGISTERS = 24
_LOADS_IN_FLIGHT = 3
_COPY_PASSES = 2.5  # over shared memory's banks, for each byte that is staged there
# Fragments read straight from global memory, and windows gathered element by element, both use
# narrow and scattered loads.
_BYPASS_PENALTY = 6
_GATHER_PENALTY = 3
# A prior. A direct convolution often ties with its implicit GEMM, which is IREE's usual choice.
_DIRECT_PENALTY = 1.1
_STORE_CYCLES = 0.6  # for each element of the result
_DETOUR_CYCLES = 0.45  # more, if it passes through shared or private memory
# TileAndFuse keeps a larger accumulator than this in private memory during the epilogue.
_MAX_EPILOGUE_REGISTERS = 64


def estimate_us(form: Form, points: Points) -> Floats:
    chip, threads, k = form.target.chip, form.threads(points), points["tile_k"]
    copied, global_bytes, shared_traffic, fragments = np.zeros((4, len(points)))
    for operand, (role, other) in enumerate((INPUT_ROLES, INPUT_ROLES[::-1])):
        tile_bytes = form.input_elements(points, role) * form.input_bytes
        row_bytes = (form.row_length(points, operand) * form.input_bytes).astype(np.int64)
        promoted = form.is_promoted(points, operand)
        copied += tile_bytes * promoted
        overfetch = _overfetch(form, points, operand, row_bytes)
        global_bytes += tile_bytes * np.where(promoted, overfetch, _BYPASS_PENALTY)
        # Every subgroup along the other role reads the tile again.
        reads = points[f"subgroups_{other}"] * _bank_conflicts(form, points, operand, row_bytes)
        shared_traffic += tile_bytes * np.where(promoted, reads + _COPY_PASSES, _BYPASS_PENALTY)
        sharers = points["subgroups_g"] * points[f"subgroups_{role}"]
        fragments += tile_bytes / k * form.intrinsic.k / sharers

    accumulators = form.accumulator_registers(points)
    needed = _ADDRESS_REGISTERS + accumulators + fragments / form.target.subgroup_size / 4
    elements = points["tile_g"] * points["tile_m"] * points["tile_n"]
    detours = 1.0 * form.is_promoted(points, 2)
    detours += form.is_tile_and_fuse & (accumulators > _MAX_EPILOGUE_REGISTERS)
    demand = WorkgroupDemand(
        subgroups=form.subgroups(points),
        threads=threads,
        needed_registers=needed,
        wanted_registers=np.maximum(
            needed, _ADDRESS_REGISTERS + accumulators + copied / threads / 4
        ),
        shared_memory_bytes=form.shared_memory_bytes(points),
        epilogue_cycles=elements * (_STORE_CYCLES + _DETOUR_CYCLES * detours),
        math_cycles=elements * k / (chip.matrix_macs * 2 / form.input_bytes),
        global_bytes=global_bytes,
        shared_traffic_bytes=shared_traffic,
        exposed_loads=_exposed_loads(form, points),
    )
    time_us = gpu_time_us(form.problem, form.padded_nest, points, demand, chip)
    return time_us * (_DIRECT_PENALTY if form.is_direct_convolution else 1)


def _overfetch(form: Form, points: Points, operand: int, row_bytes: Column) -> Floats:
    """What reading an input's tile costs, for each of its bytes."""
    is_conv = isinstance(form.problem, Conv)
    if is_conv and form.problem.nest.is_k_contiguous(0) and form.nest.batch:
        row_bytes = row_bytes * points["tile_g"]  # groups lie side by side
    is_gathered = np.asarray(is_conv and not form.nest.is_k_contiguous(operand))
    if not form.target.is_amd:  # NVIDIA has no masked load of a vector
        is_whole = form.is_exact(points, INPUT_ROLES[operand]) & form.is_exact(points, "k")
        is_gathered = is_gathered | ~is_whole
    lines = LINE_BYTES / np.gcd(row_bytes, LINE_BYTES)
    return lines * np.where(is_gathered, _GATHER_PENALTY, 1)


def _exposed_loads(form: Form, points: Points) -> Floats:
    tile_bytes = (
        form.input_elements(points, "m") + form.input_elements(points, "n")
    ) * form.input_bytes
    loads = tile_bytes / form.threads(points) / COPY_BYTES
    # A copy that leaves some threads out becomes a loop, which waits for most of its loads.
    trips = np.maximum(1, loads / _LOADS_IN_FLIGHT)
    trips += loads / 2 * ~form.copies_fill_all_threads(points)
    return trips / 2 if form.target.is_amd else trips  # AMD's pipelines prefetch


def _bank_conflicts(form: Form, points: Points, operand: int, row_bytes: Column) -> Floats:
    """How many passes a subgroup takes over the banks to read one fragment."""
    layout = points["shared_layout"]
    narrow = form.intrinsic.access_width * form.input_bytes < 8
    padded = 2 if narrow or not form.nest.is_k_contiguous(operand) else 1
    aliased_rows = np.gcd(row_bytes, BANK_ROW_BYTES) / COPY_BYTES
    return np.select(
        [layout == SharedLayout.padded, layout == SharedLayout.swizzled],
        [padded, 3 if narrow else 1.1],
        np.maximum(aliased_rows, 2),
    )
