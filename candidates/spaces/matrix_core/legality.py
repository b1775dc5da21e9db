"""Enumerates the points of a family that IREE can compile and that could be worth a trial."""

import numpy as np

from candidates.problem import INPUT_ROLES, Conv, Problem, Role
from candidates.space import SharedLayout
from candidates.space.points import Column, Mask, Points, divisors
from candidates.space.tiling import split_points, tile_sizes
from candidates.spaces.matrix_core.family import COPY_BYTES, ROLES, Family
from candidates.spaces.matrix_core.knobs import Promote, has_groups

_MAX_TILE = 320
_MAX_TILE_K = 1024
_MAX_GROUPS = 16
_MAX_SUBGROUPS = 16
# Unrolling more than this makes compiles slow and kernels no faster.
_MAX_INTRINSICS_PER_STEP = 384
_MAX_GATHERED_PER_THREAD = 128


def legal_points(family: Family) -> Points:
    points = _tilings(family).vary(promote=Promote if _is_lowered_right(family) else ())
    points = points.select(_promotion_is_useful(family, points)).vary(shared_layout=SharedLayout)
    points = points.select(_layout_is_useful(family, points))
    fits = family.shared_memory_bytes(points) <= family.target.max_shared_memory_bytes
    return points.select(fits)


def _is_lowered_right(family: Family) -> bool:
    """IREE lowers some ops and intrinsics in only one pipeline, and gets some cases wrong."""
    intrinsic, nest = family.intrinsic, family.nest
    if intrinsic.shares_lanes and family.target.arch.startswith("gfx90"):
        return False  # the target lists the sparse forms, which came only with gfx942
    if family.is_direct_convolution and not _taps_make_products(family.problem):
        return False
    # If the result is stored m-fastest, as in NCHW, half of mma.sync's accumulators are swapped.
    swaps_accumulators = not family.target.is_amd and nest.contiguous[2] in nest.m
    if family.is_tile_and_fuse:
        is_wrong = family.is_direct_convolution and swaps_accumulators
        # This pipeline packs them in the order of the loops. In a 1x1 NCHW filter, n comes first.
        if not (family.target.is_amd or family.is_implicit_gemm):
            is_wrong |= nest.n[-1] < nest.m[-1]
        return not (is_wrong or (intrinsic.virtual and intrinsic.has_outer_tiles))
    if any(map(nest.ends_dynamic, ROLES)):
        return False  # it cannot pad
    return not (intrinsic.shares_lanes or swaps_accumulators)


def _taps_make_products(problem: Problem) -> bool:
    return isinstance(problem, Conv) and bool(problem.channels) and not problem.is_strided


def _tilings(family: Family) -> Points:
    target, unit = family.target, family.intrinsic
    points = _group_splits(family).cross(_splits(family, "m")).cross(_splits(family, "n"))
    threads = family.threads(points)
    registers = np.minimum(target.chip.registers_per_thread, target.chip.register_file // threads)
    points = points.select(
        (family.subgroups(points) <= _MAX_SUBGROUPS)
        & (threads <= target.max_threads)
        & (family.least_registers(points) <= registers)
    ).vary(tile_k=_k_tiles(family))

    macs = family.input_elements(points, "m") * points["tile_n"] // family.subgroups(points)
    keep = macs <= _MAX_INTRINSICS_PER_STEP * unit.m * unit.n * unit.k
    for role in _gathered_roles(family):
        elements = family.input_elements(points, role)
        keep &= elements <= _MAX_GATHERED_PER_THREAD * family.threads(points)
    if family.is_direct_convolution and not _can_pad_image(family.problem):
        keep &= family.needs_no_padding(points)
    if not family.is_tile_and_fuse:
        keep &= _has_copy_layout(family, points, 0) & _has_copy_layout(family, points, 1)
    return points.select(keep)


def _can_pad_image(problem: Problem) -> bool:
    """IREE pads to a static size, which may be too small if the windows leave pixels unread."""
    if isinstance(problem, Conv) and problem.starts_from_bias:
        return False  # it would write the bias outside the workgroups' loop
    image, sizes = problem.tensors[0], problem.nest.sizes
    spans = (1 + sum((sizes[loop] - 1) * step for loop, step in axis) for axis in image.subscripts)
    return not problem.nest.dynamic and tuple(spans) == image.shape


def _gathered_roles(family: Family) -> list[Role]:
    """The inputs of a channels-first convolution that are read one element at a time."""
    problem, nest = family.problem, family.nest
    if not isinstance(problem, Conv) or problem.nest.is_k_contiguous(0):
        return []
    return [role for operand, role in enumerate(INPUT_ROLES) if not nest.is_k_contiguous(operand)]


def _has_copy_layout(family: Family, points: Points, operand: int) -> Mask:
    """Whether VectorDistribute can lay the threads over a tile's vectors, one axis at a time."""
    elements = points[f"tile_{INPUT_ROLES[operand]}"] * points["tile_k"]
    threads, row = family.threads(points), family.row_length(points, operand)
    width = np.clip(elements // threads, 1, int(COPY_BYTES / family.input_bytes))
    width = np.where((row % width == 0) | (width % row == 0), np.minimum(width, row), 1)
    vectors, rows = row // width, elements // row
    threads_left = np.maximum(threads // vectors, 1)
    return np.asarray(
        (elements % threads == 0) & _nests(vectors, threads) & _nests(rows, threads_left)
    )


def _nests(a: Column, b: Column) -> Mask:
    return np.asarray((a % b == 0) | (b % a == 0))


def _group_splits(family: Family) -> Points:
    """Groups with few channels fill neither a workgroup nor a cache line, so several share one."""
    is_shared = has_groups(family.problem) and family.is_tile_and_fuse
    tiles = divisors(family.nest.extents("batch")[-1], _MAX_GROUPS) if is_shared else [1]
    rows = ((tile, parts) for tile in tiles for parts in divisors(tile, _MAX_SUBGROUPS))
    return Points.of_rows(["tile_g", "subgroups_g"], rows)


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
    if family.is_implicit_gemm and problem.nest.is_k_contiguous(0):
        # A tile that stays within one pixel's channels is gathered with vector loads.
        channels = problem.nest.extents("k")[-1]
        extent = channels if channels % unit == 0 else extent
    return tile_sizes([extent], unit, _MAX_TILE_K, padded=family.is_tile_and_fuse)


def _promotion_is_useful(family: Family, points: Points) -> Mask:
    promote = points["promote"]
    # An input may bypass shared memory where no two subgroups read the same part of it.
    unshared = (promote == Promote.lhs) & (points["subgroups_m"] == 1)
    unshared |= (promote == Promote.rhs) & (points["subgroups_n"] == 1)
    can_bypass = family.needs_no_padding(points) & (not isinstance(family.problem, Conv))
    return np.asarray(
        (promote == Promote.inputs)
        | ((promote == Promote.inputs_and_result) & family.is_tile_and_fuse)
        | (unshared & can_bypass)
    )


def _layout_is_useful(family: Family, points: Points) -> Mask:
    # VectorDistribute drops the promotion of a swizzled operand.
    rows_run_along_k = family.nest.is_k_contiguous(0) and family.nest.is_k_contiguous(1)
    can_swizzle = family.needs_no_padding(points) & (family.is_tile_and_fuse and rows_run_along_k)
    can_swizzle &= points["promote"] == Promote.inputs
    for role in INPUT_ROLES:
        can_swizzle &= points[f"tile_{role}"] * points["tile_k"] % family.swizzle_row == 0
    return np.asarray((points["shared_layout"] != SharedLayout.swizzled) | can_swizzle)
