"""Enumerates the points of a family that IREE can compile and that could be worth a trial."""

import numpy as np

from candidates.points import Floats, Mask, Points, ceil_div
from candidates.problem import Conv, Role
from candidates.spaces.matrix_core.family import INPUT_ROLES, Family
from candidates.spaces.matrix_core.knobs import Order, Promote, SharedLayout
from candidates.spaces.tiling import split_points, tile_sizes

_MAX_TILE = 320
_MAX_TILE_K = 512
_MAX_SUBGROUPS = 16
# Unrolling more than this makes compiles slow and kernels no faster.
_MAX_INTRINSICS_PER_STEP = 512
_MAX_ACCUMULATOR_SHARE = 0.8  # of a thread's registers

# The model cannot judge these knobs, so each carries a prior: a factor on the estimate that puts
# IREE's usual choice first and keeps the head of the ranking varied in its tiles.
_ORDER_PRIOR = {Order.default: 1.0, Order.transposed: 1.1}
_PREFETCH_PRIOR = {1: 1.25, 2: 1.0, 3: 1.1}
_WAVES_PER_EU_PRIOR = {0: 1.0, 2: 1.08, 4: 1.15}  # 0 gives LLVM no hint


def legal_points(family: Family) -> Points:
    points = _tilings(family).vary(promote=Promote)
    points = points.select(_promotion_is_useful(family, points)).vary(shared_layout=SharedLayout)
    points = points.select(_layout_is_useful(family, points))
    fits = family.shared_memory_bytes(points) <= family.target.max_shared_memory_bytes
    return points.select(fits)


def with_scheduling_knobs(
    family: Family, points: Points, estimate_us: Floats
) -> tuple[Points, Floats]:
    """Adds the knobs that change no tile, and scales each point's estimate by their priors."""
    priors: dict[str, dict[int, float]] = {"order": {**_ORDER_PRIOR}}
    if family.target.is_amd:
        priors |= {"prefetch": _PREFETCH_PRIOR, "waves_per_eu": _WAVES_PER_EU_PRIOR}
    elif family.is_tile_and_fuse:  # on CUDA it ignores the order
        priors["order"] = {Order.default: 1.0}
    for factors in priors.values():
        estimate_us = np.outer(estimate_us, list(factors.values())).ravel()
    points = points.vary(**priors)
    if not family.target.is_amd:
        return points, estimate_us

    steps = ceil_div(family.nest.volume("k"), points["tile_k"])
    registers = family.target.chip.registers_per_thread // np.maximum(points["waves_per_eu"], 1)
    keep = points["prefetch"] <= steps
    keep &= family.accumulator_registers(points) <= _MAX_ACCUMULATOR_SHARE * registers
    return points.select(keep), estimate_us[keep]


def _tilings(family: Family) -> Points:
    target, unit = family.target, family.intrinsic
    points = _splits(family, "m").cross(_splits(family, "n"))
    threads = family.threads(points)
    registers = np.minimum(target.chip.registers_per_thread, target.chip.register_file // threads)
    points = points.select(
        (family.subgroups(points) <= _MAX_SUBGROUPS)
        & (threads <= target.max_threads)
        & (family.accumulator_registers(points) <= _MAX_ACCUMULATOR_SHARE * registers)
    ).vary(tile_k=_k_tiles(family))

    macs = points["tile_m"] * points["tile_n"] * points["tile_k"] // family.subgroups(points)
    keep = macs <= _MAX_INTRINSICS_PER_STEP * unit.m * unit.n * unit.k
    if not family.is_tile_and_fuse:  # it cannot leave some threads out of a copy
        for role in INPUT_ROLES:
            keep &= points[f"tile_{role}"] * points["tile_k"] % family.threads(points) == 0
    return points.select(keep)


def _splits(family: Family, role: Role) -> Points:
    extents, unit = family.nest.extents(role), family.unit(role)
    if family.is_tile_and_fuse:
        tiles = tile_sizes(extents, unit, _MAX_TILE, padded=True)
    else:
        tiles = tile_sizes(extents[-1:], unit, _MAX_TILE)
    return split_points(role, tiles, unit, _MAX_SUBGROUPS, "subgroups")


def _k_tiles(family: Family) -> list[int]:
    problem, unit = family.problem, family.intrinsic.k
    extent = family.nest.extents("k")[-1]
    if isinstance(problem, Conv) and problem.nest.is_k_contiguous(0):
        # A tile that stays within one pixel's channels is gathered with vector loads.
        channels = problem.nest.extents("k")[-1]
        extent = channels if channels % unit == 0 else extent
    return tile_sizes([extent], unit, _MAX_TILE_K, padded=family.is_tile_and_fuse)


def _promotion_is_useful(family: Family, points: Points) -> Mask:
    promote = points["promote"]
    # An input may bypass shared memory where no two subgroups read the same part of it.
    unshared = (promote == Promote.lhs) & (points["subgroups_m"] == 1)
    unshared |= (promote == Promote.rhs) & (points["subgroups_n"] == 1)
    can_bypass = _needs_no_padding(family, points) & (not isinstance(family.problem, Conv))
    return np.asarray(
        (promote == Promote.inputs)
        | ((promote == Promote.inputs_and_result) & family.is_tile_and_fuse)
        | (unshared & can_bypass)
    )


def _layout_is_useful(family: Family, points: Points) -> Mask:
    # VectorDistribute drops the promotion of a swizzled operand.
    rows_run_along_k = family.nest.is_k_contiguous(0) and family.nest.is_k_contiguous(1)
    can_swizzle = _needs_no_padding(family, points) & (family.is_tile_and_fuse and rows_run_along_k)
    can_swizzle &= points["promote"] == Promote.inputs
    for role in INPUT_ROLES:
        can_swizzle &= points[f"tile_{role}"] * points["tile_k"] % family.swizzle_row == 0
    return np.asarray((points["shared_layout"] != SharedLayout.swizzled) | can_swizzle)


def _needs_no_padding(family: Family, points: Points) -> Mask:
    exact = np.ones(len(points), dtype=bool)
    roles: tuple[Role, ...] = ("m", "n", "k")
    for role in roles:
        extent = family.nest.extents(role)[-1]
        exact &= extent % family.unit(role) == 0
        exact &= extent % np.minimum(points[f"tile_{role}"], extent) == 0
    return exact
