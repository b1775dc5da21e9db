"""The knobs that change no tile: workgroup order and, on AMD, loads and waves per EU."""

import itertools
import math

import numpy as np

from candidates.cost import SCHEDULERS_PER_UNIT
from candidates.problem import INPUT_ROLES
from candidates.space import Order, SharedLayout
from candidates.space.points import Column, Floats, Mask, Points, ceil_div
from candidates.spaces.matrix_core.family import COPY_BYTES, Family
from candidates.spaces.matrix_core.knobs import Loads, Promote

# The cost model cannot judge these knobs, so each value carries a prior: a factor on the estimate
# that puts IREE's usual choice first and keeps the head of the ranking varied in its tiles.
_PRIORS: dict[str, dict[int, float]] = {"order": {Order.default: 1.0, Order.transposed: 1.15}}
_AMD_PRIORS: dict[str, dict[int, float]] = {
    **_PRIORS,
    "prefetch": {1: 1.25, 2: 1.0, 3: 1.1},
    "waves_per_eu": {0: 1.0, 2: 1.08, 4: 1.15},  # 0 gives LLVM no hint
    "loads": {Loads.plain: 1.0, Loads.cache_swizzled: 1.05, Loads.direct_to_lds: 0.98},
}


def with_scheduling_knobs(
    family: Family, points: Points, estimate_us: Floats
) -> tuple[Points, Floats]:
    priors = _AMD_PRIORS if family.target.is_amd else _PRIORS
    options = Points.of_rows(list(priors), itertools.product(*priors.values()))
    factors = np.array([*map(math.prod, itertools.product(*map(dict.values, priors.values())))])
    rows, columns = np.nonzero(_legal_pairs(family, points, options))
    combined = points.narrowed().select(rows).columns | options.narrowed().select(columns).columns
    return Points(combined), estimate_us[rows] * factors[columns]


def _legal_pairs(family: Family, points: Points, options: Points) -> Mask:
    """A matrix with a row for each point and a column for each option."""
    legal = _can_transpose(family, points)[:, None] | (options["order"] == Order.default)
    if family.target.is_amd:
        legal &= options["prefetch"] <= _deepest_prefetch(family, points)[:, None]
        # A hint that leaves no room for the accumulators only forces spills.
        waves = np.maximum(options["waves_per_eu"], 1)
        registers = family.target.chip.registers_per_thread // waves
        legal &= family.least_registers(points)[:, None] <= registers
        legal &= waves <= _waves_that_fit(family, points)[:, None]
        legal &= _loads_apply(family, points, options)
    return np.asarray(legal)


def _loads_apply(family: Family, points: Points, options: Points) -> Mask:
    """Where IREE heeds them. They are tried without a hint of waves, to keep the space small."""
    loads = options["loads"]
    copies = family.needs_no_padding(points) & (points["promote"] == Promote.inputs)
    copies &= family.is_tile_and_fuse
    swizzles = copies & (points["shared_layout"] != SharedLayout.swizzled)
    swizzles &= family.target.has_cache_swizzle and bool(family.cache_swizzled_inputs)
    applies = swizzles[:, None] & (loads == Loads.cache_swizzled)
    if family.target.has_direct_to_lds:
        # Each prefetch stage then has a buffer of its own.
        buffers = family.target.max_shared_memory_bytes // family.shared_memory_bytes(points)
        fits = options["prefetch"] <= buffers[:, None]
        direct = copies & _can_load_to_lds(family, points)
        applies |= fits & direct[:, None] & (loads == Loads.direct_to_lds)
    return np.asarray((loads == Loads.plain) | (applies & (options["waves_per_eu"] == 0)))


def _can_load_to_lds(family: Family, points: Points) -> Mask:
    """A subgroup fills one unbroken stretch of shared memory with each load."""
    legal = points["shared_layout"] != SharedLayout.padded
    # IREE swizzles such a load only if it is what a lane then reads at once.
    if family.intrinsic.access_width * family.input_bytes != COPY_BYTES:
        legal &= points["shared_layout"] != SharedLayout.swizzled
    for role in INPUT_ROLES:
        tile_bytes = family.input_elements(points, role) * family.input_bytes
        legal &= tile_bytes % (family.threads(points) * COPY_BYTES) == 0
    return np.asarray(legal & family.problem.reads_from_buffers)


def _waves_that_fit(family: Family, points: Points) -> Column:
    """LLVM ignores a hint of more waves than shared memory has room for."""
    resident = family.target.chip.shared_memory_bytes // family.shared_memory_bytes(points)
    return ceil_div(resident * family.subgroups(points), SCHEDULERS_PER_UNIT)


def _can_transpose(family: Family, points: Points) -> Mask:
    nest = family.nest
    # TileAndFuse reorders only two-dimensional grids, and on CUDA not at all.
    reorders = not family.is_tile_and_fuse or (family.target.is_amd and len(nest.sizes) == 3)
    m, n = (points[f"tile_{role}"] < nest.volume(role) for role in INPUT_ROLES)
    return np.asarray(m & n & reorders)


def _deepest_prefetch(family: Family, points: Points) -> Column:
    steps = ceil_div(family.nest.volume("k"), points["tile_k"])
    # IREE crashes on a third stage when some threads sit out a copy.
    return np.where(family.copies_fill_all_threads(points), steps, np.minimum(steps, 2))
