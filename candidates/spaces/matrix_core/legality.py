"""Enumerates the points of a form that IREE can compile and that could be worth a trial."""

import itertools
import math

import numpy as np

from candidates.cost import SCHEDULERS_PER_UNIT, register_limit
from candidates.problem import INPUT_ROLES, Conv, Problem, Role
from candidates.space import Order, SharedLayout
from candidates.space.points import Column, Floats, Mask, Points, ceil_div, divisors
from candidates.space.tiling import split_points, tile_sizes
from candidates.spaces.matrix_core.form import COPY_BYTES, ROLES, Form, Loads, Promote, has_groups

_MAX_TILE = 320
_MAX_TILE_K = 1024
_MAX_GROUPS = 16
_MAX_SUBGROUPS = 16
# Unrolling more than this makes compiles slow and kernels no faster.
_MAX_INTRINSICS_PER_STEP = 384
_MAX_GATHERED_PER_THREAD = 128

# The cost model cannot judge these knobs, so each value carries a prior: a factor on the estimate
# that puts IREE's usual choice first and keeps the head of the ranking varied in its tiles.
_PRIORS: dict[str, dict[int, float]] = {"order": {Order.default: 1.0, Order.transposed: 1.15}}
_AMD_PRIORS: dict[str, dict[int, float]] = {
    **_PRIORS,
    "prefetch": {1: 1.25, 2: 1.0, 3: 1.1},
    "waves_per_eu": {0: 1.0, 2: 1.08, 4: 1.15},  # 0 gives LLVM no hint
    "loads": {Loads.plain: 1.0, Loads.cache_swizzled: 1.05, Loads.direct_to_lds: 0.98},
}


def legal_points(form: Form) -> Points:
    points = _tilings(form).vary(promote=Promote if _is_lowered_right(form) else ())
    points = points.select(_promotion_is_useful(form, points)).vary(shared_layout=SharedLayout)
    points = points.select(_layout_is_useful(form, points))
    fits = form.shared_memory_bytes(points) <= form.target.max_shared_memory_bytes
    return points.select(fits)


def _is_lowered_right(form: Form) -> bool:
    """IREE lowers some ops and intrinsics in only one pipeline, and gets some cases wrong."""
    intrinsic, nest = form.intrinsic, form.nest
    if intrinsic.shares_lanes and form.target.arch.startswith("gfx90"):
        return False  # the target lists the sparse forms, which came only with gfx942
    if form.is_direct_convolution and not _taps_make_products(form.problem):
        return False
    # If the result is stored m-fastest, as in NCHW, half of mma.sync's accumulators are swapped.
    swaps_accumulators = not form.target.is_amd and nest.contiguous[2] in nest.m
    if form.is_tile_and_fuse:
        is_wrong = form.is_direct_convolution and swaps_accumulators
        # This pipeline packs them in the order of the loops. In a 1x1 NCHW filter, n comes first.
        if not (form.target.is_amd or form.is_implicit_gemm):
            is_wrong |= nest.n[-1] < nest.m[-1]
        return not (is_wrong or (intrinsic.virtual and intrinsic.has_outer_tiles))
    if any(map(nest.ends_dynamic, ROLES)):
        return False  # it cannot pad
    return not (intrinsic.shares_lanes or swaps_accumulators)


def _taps_make_products(problem: Problem) -> bool:
    return isinstance(problem, Conv) and bool(problem.channels) and not problem.is_strided


def _tilings(form: Form) -> Points:
    target, unit = form.target, form.intrinsic
    points = _group_splits(form).cross(_splits(form, "m")).cross(_splits(form, "n"))
    threads = form.threads(points)
    points = points.select(
        (form.subgroups(points) <= _MAX_SUBGROUPS)
        & (threads <= target.max_threads)
        & (form.least_registers(points) <= register_limit(target.chip, threads))
    ).vary(tile_k=_k_tiles(form))

    macs = form.input_elements(points, "m") * points["tile_n"] // form.subgroups(points)
    keep = macs <= _MAX_INTRINSICS_PER_STEP * unit.m * unit.n * unit.k
    for role in _gathered_roles(form):
        elements = form.input_elements(points, role)
        keep &= elements <= _MAX_GATHERED_PER_THREAD * form.threads(points)
    if form.is_direct_convolution and not _can_pad_image(form.problem):
        keep &= form.needs_no_padding(points)
    if not form.is_tile_and_fuse:
        keep &= _has_copy_layout(form, points, 0) & _has_copy_layout(form, points, 1)
    return points.select(keep)


def _can_pad_image(problem: Problem) -> bool:
    """IREE pads to a static size, which may be too small if the windows leave pixels unread."""
    if isinstance(problem, Conv) and problem.starts_from_bias:
        return False  # it would write the bias outside the workgroups' loop
    image, sizes = problem.tensors[0], problem.nest.sizes
    spans = (1 + sum((sizes[loop] - 1) * step for loop, step in axis) for axis in image.subscripts)
    return not problem.nest.dynamic and tuple(spans) == image.shape


def _gathered_roles(form: Form) -> list[Role]:
    """The inputs of a channels-first convolution that are read one element at a time."""
    problem, nest = form.problem, form.nest
    if not isinstance(problem, Conv) or problem.nest.is_k_contiguous(0):
        return []
    return [role for operand, role in enumerate(INPUT_ROLES) if not nest.is_k_contiguous(operand)]


def _has_copy_layout(form: Form, points: Points, operand: int) -> Mask:
    """Whether VectorDistribute can lay the threads over a tile's vectors, one axis at a time."""
    elements = points[f"tile_{INPUT_ROLES[operand]}"] * points["tile_k"]
    threads, row = form.threads(points), form.row_length(points, operand)
    width = np.clip(elements // threads, 1, int(COPY_BYTES / form.input_bytes))
    width = np.where((row % width == 0) | (width % row == 0), np.minimum(width, row), 1)
    vectors, rows = row // width, elements // row
    threads_left = np.maximum(threads // vectors, 1)
    return np.asarray(
        (elements % threads == 0) & _nests(vectors, threads) & _nests(rows, threads_left)
    )


def _nests(a: Column, b: Column) -> Mask:
    return np.asarray((a % b == 0) | (b % a == 0))


def _group_splits(form: Form) -> Points:
    """Groups with few channels fill neither a workgroup nor a cache line, so several share one."""
    is_shared = has_groups(form.problem) and form.is_tile_and_fuse
    tiles = divisors(form.nest.inner_size("batch"), _MAX_GROUPS) if is_shared else [1]
    rows = ((tile, parts) for tile in tiles for parts in divisors(tile, _MAX_SUBGROUPS))
    return Points.of_rows(["tile_g", "subgroups_g"], rows)


def _splits(form: Form, role: Role) -> Points:
    extents, unit = form.nest.extents(role), form.unit(role)
    if form.is_tile_and_fuse:
        tiles = tile_sizes(extents, unit, _MAX_TILE, padded=True)
    else:
        tiles = tile_sizes(extents[-1:], unit, _MAX_TILE)
    return split_points(role, tiles, unit, _MAX_SUBGROUPS, "subgroups")


def _k_tiles(form: Form) -> list[int]:
    problem, unit = form.problem, form.intrinsic.k
    extent = form.nest.inner_size("k")
    if form.is_implicit_gemm and problem.nest.is_k_contiguous(0):
        # A tile that stays within one pixel's channels is gathered with vector loads.
        channels = problem.nest.inner_size("k")
        extent = channels if channels % unit == 0 else extent
    return tile_sizes([extent], unit, _MAX_TILE_K, padded=form.is_tile_and_fuse)


def _promotion_is_useful(form: Form, points: Points) -> Mask:
    promote = points["promote"]
    # An input may bypass shared memory where no two subgroups read the same part of it.
    unshared = (promote == Promote.lhs) & (points["subgroups_m"] == 1)
    unshared |= (promote == Promote.rhs) & (points["subgroups_n"] == 1)
    can_bypass = form.needs_no_padding(points) & (not isinstance(form.problem, Conv))
    return np.asarray(
        (promote == Promote.inputs)
        | ((promote == Promote.inputs_and_result) & form.is_tile_and_fuse)
        | (unshared & can_bypass)
    )


def _layout_is_useful(form: Form, points: Points) -> Mask:
    # VectorDistribute drops the promotion of a swizzled operand.
    rows_run_along_k = form.nest.is_k_contiguous(0) and form.nest.is_k_contiguous(1)
    can_swizzle = form.needs_no_padding(points) & (form.is_tile_and_fuse and rows_run_along_k)
    can_swizzle &= points["promote"] == Promote.inputs
    for role in INPUT_ROLES:
        can_swizzle &= points[f"tile_{role}"] * points["tile_k"] % form.swizzle_row == 0
    return np.asarray((points["shared_layout"] != SharedLayout.swizzled) | can_swizzle)


def with_scheduling_knobs(form: Form, points: Points, estimate_us: Floats) -> tuple[Points, Floats]:
    """Those that change no tile: workgroup order and, on AMD, loads and waves per EU."""
    priors = _AMD_PRIORS if form.target.is_amd else _PRIORS
    options = Points.of_rows(list(priors), itertools.product(*priors.values()))
    factors = np.array([*map(math.prod, itertools.product(*map(dict.values, priors.values())))])
    rows, columns = np.nonzero(_legal_pairs(form, points, options))
    combined = points.narrowed().select(rows).columns | options.narrowed().select(columns).columns
    return Points(combined), estimate_us[rows] * factors[columns]


def _legal_pairs(form: Form, points: Points, options: Points) -> Mask:
    """A matrix with a row for each point and a column for each option."""
    legal = _can_transpose(form, points)[:, None] | (options["order"] == Order.default)
    if form.target.is_amd:
        legal &= options["prefetch"] <= _deepest_prefetch(form, points)[:, None]
        # A hint that leaves no room for the accumulators only forces spills.
        waves = np.maximum(options["waves_per_eu"], 1)
        registers = form.target.chip.registers_per_thread // waves
        legal &= form.least_registers(points)[:, None] <= registers
        legal &= waves <= _waves_that_fit(form, points)[:, None]
        legal &= _loads_apply(form, points, options)
    return np.asarray(legal)


def _loads_apply(form: Form, points: Points, options: Points) -> Mask:
    """Where IREE heeds them. They are tried without a hint of waves, to keep the space small."""
    loads = options["loads"]
    copies = form.needs_no_padding(points) & (points["promote"] == Promote.inputs)
    copies &= form.is_tile_and_fuse
    swizzles = copies & (points["shared_layout"] != SharedLayout.swizzled)
    swizzles &= form.target.has_cache_swizzle and bool(form.cache_swizzled_inputs)
    applies = swizzles[:, None] & (loads == Loads.cache_swizzled)
    if form.target.has_direct_to_lds:
        # Each prefetch stage then has a buffer of its own.
        buffers = form.target.max_shared_memory_bytes // form.shared_memory_bytes(points)
        fits = options["prefetch"] <= buffers[:, None]
        direct = copies & _can_load_to_lds(form, points)
        applies |= fits & direct[:, None] & (loads == Loads.direct_to_lds)
    return np.asarray((loads == Loads.plain) | (applies & (options["waves_per_eu"] == 0)))


def _can_load_to_lds(form: Form, points: Points) -> Mask:
    """A subgroup fills one unbroken stretch of shared memory with each load."""
    legal = points["shared_layout"] != SharedLayout.padded
    # IREE swizzles such a load only if it is what a lane then reads at once.
    if form.intrinsic.access_width * form.input_bytes != COPY_BYTES:
        legal &= points["shared_layout"] != SharedLayout.swizzled
    for role in INPUT_ROLES:
        tile_bytes = form.input_elements(points, role) * form.input_bytes
        legal &= tile_bytes % (form.threads(points) * COPY_BYTES) == 0
    return np.asarray(legal & form.problem.reads_from_buffers)


def _waves_that_fit(form: Form, points: Points) -> Column:
    """LLVM ignores a hint of more waves than shared memory has room for."""
    resident = form.target.chip.shared_memory_bytes // form.shared_memory_bytes(points)
    return ceil_div(resident * form.subgroups(points), SCHEDULERS_PER_UNIT)


def _can_transpose(form: Form, points: Points) -> Mask:
    nest = form.nest
    # TileAndFuse reorders only two-dimensional grids, and on CUDA not at all.
    reorders = not form.is_tile_and_fuse or (form.target.is_amd and len(nest.sizes) == 3)
    m, n = (points[f"tile_{role}"] < nest.volume(role) for role in INPUT_ROLES)
    return m & n & reorders


def _deepest_prefetch(form: Form, points: Points) -> Column:
    steps = ceil_div(form.nest.volume("k"), points["tile_k"])
    # IREE crashes on a third stage when some threads sit out a copy.
    return np.where(form.copies_fill_all_threads(points), steps, np.minimum(steps, 2))
