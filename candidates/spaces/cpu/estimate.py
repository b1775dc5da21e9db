"""Ranks the CPU's points by the cycles of their register tiles, their edges and their misses."""

import math

import numpy as np

from candidates.problem import Role
from candidates.space.points import Column, Floats, Mask, Points, ceil_div
from candidates.spaces.cpu.layout import Edges, Layout

_CLOCK_GHZ = 3.0
_FMA_PORTS = 2
_FMA_LATENCY = 4
_SPILL_CYCLES = 4
_UNROLL_CYCLES = 1 / 6  # for each k of an unrolled step
_TASK_CYCLES = 1000
_PASS_CYCLES = 40  # to load a register tile, and store it again after one slice of k
_PACK_CYCLES = 1.5  # to transpose one element onto the stack

_LINE_BYTES = 64
_PAGE_BYTES = 4096
_L1_BYTES = 48 * 1024
_L2_BYTES = 512 * 1024
_L2_BYTES_PER_CYCLE = 32
_L3_BYTES_PER_CYCLE = 16
_MISS_CYCLES = 5

# What a register tile costs under a mask, in whole tiles.
_MASKED_LANES = 2
_MASKED_ROWS = 4
_RAGGED_LANES = 8  # a peeled edge's width is no power of two, so LLVM takes its vectors apart


def estimate_us(layout: Layout, points: Points) -> Floats:
    k = layout.nest.volume("k")
    rows, columns = layout.extent(layout.across), layout.extent(layout.along)
    register_tiles = _row_tiles(layout, points) * _column_tiles(layout, points)
    cycles = register_tiles * _step_cycles(layout, points) + _first_read_cycles(layout, points)
    tasks = ceil_div(layout.extent("m"), points["tile_m"])
    tasks = tasks * ceil_div(layout.extent("n"), points["tile_n"])
    task = cycles * k / tasks + _TASK_CYCLES
    outer = layout.problem.flops // (2 * k * rows * columns)
    # Tasks are stolen one at a time, so the other cores wait for half of the last one.
    cores = layout.target.cores
    turns = ceil_div(outer * tasks, cores) + 0.5 * (1 - 1 / cores)
    return turns * task / (1000 * _CLOCK_GHZ)


def _is_packed(points: Points) -> Mask:
    return np.asarray(points["cache_k"] == points["vector_k"])


def _row_tiles(layout: Layout, points: Points) -> Floats:
    """The register tiles down the result, with those at an edge weighted by their cost."""
    role = layout.across
    block, rows = layout.block(points, role), points[f"vector_{role}"]
    blocks, rest = np.divmod(layout.extent(role), block)
    # After the last whole block, a partial tile is masked, and nothing is packed.
    slow = np.where(_is_packed(points), ceil_div(rest, rows), rest % rows > 0)
    tiles = blocks * ceil_div(block, rows) + ceil_div(rest, rows) + (_MASKED_ROWS - 1) * slow
    # IREE peels nothing inside a peeled turn, so an uneven block's last slice is masked throughout.
    tail = layout.extent("k") % _slice_depth(layout, points) / layout.extent("k")
    is_uneven = (points["cache_k"] > 0) & (block % rows > 0)
    return np.asarray(tiles * (1 + (_MASKED_ROWS - 1) * tail * is_uneven))


def _column_tiles(layout: Layout, points: Points) -> Floats:
    """The same from side to side."""
    width = points[f"vector_{layout.along}"]
    whole, rest = np.divmod(layout.extent(layout.along), width)
    is_ragged = (width > layout.lanes) & ~_is_packed(points)
    edge = (rest > 0) * np.where(is_ragged, _RAGGED_LANES, _MASKED_LANES)
    return np.where(points["edges"] == Edges.masked, (whole + 1.0) * _MASKED_LANES, whole + edge)


def _step_cycles(layout: Layout, points: Points) -> Floats:
    """One k of one register tile."""
    rows, width = points[f"vector_{layout.across}"], points[f"vector_{layout.along}"]
    vectors, depth, packed = ceil_div(width, layout.lanes), points["vector_k"], _is_packed(points)
    loads = rows + np.where(packed, vectors, _lane_loads(layout, points))
    arithmetic = np.maximum(np.hypot(rows * vectors, 1.5 * loads) / _FMA_PORTS, _FMA_LATENCY)
    spills = np.maximum(0, rows * vectors + vectors + 2 - layout.target.vector_registers)
    # Unrolling k saves loop overhead, and costs registers unless the panel is on the stack.
    loop = 1 / depth + ~packed * depth * _UNROLL_CYCLES
    passes = _PASS_CYCLES / _slice_depth(layout, points)
    reads = _reread_cycles(layout, points)
    return np.asarray(arithmetic + _SPILL_CYCLES * spills + loop + passes + reads)


def _lane_loads(layout: Layout, points: Points) -> Floats:
    """The loads and shuffles that fill one k's vectors from an input that is not packed."""
    width, lanes = points[f"vector_{layout.along}"], layout.lanes
    vectors = ceil_div(width, lanes)
    if layout.is_k_contiguous(layout.along):
        # Lanes are gathered one by one, except that a square has a transposition of its own.
        is_square = (width == lanes) & (points["vector_k"] == lanes)
        return np.asarray(vectors + width * np.where(is_square, 0.5, 1))
    # In rows of an odd length, every other vector straddles two cache lines.
    return np.asarray(vectors * (1.5 if layout.extent(layout.along) % lanes else 1.0))


def _slice_depth(layout: Layout, points: Points) -> Column:
    return np.where(points["cache_k"], points["cache_k"], layout.nest.volume("k"))


def _reread_cycles(layout: Layout, points: Points) -> Floats:
    """One k of one register tile's inputs, from the cache that holds their slices."""
    size, depth = layout.problem.input_bytes, _slice_depth(layout, points)
    rows, width = points[f"vector_{layout.across}"], points[f"vector_{layout.along}"]
    streams = depth * width * size > _L1_BYTES
    cycles = (width * streams + rows) * size / _L2_BYTES_PER_CYCLE
    for role in _strided_roles(layout):
        # Lines that lie a power of two apart crowd into a few of the cache's sets.
        spacing = max(math.gcd(int(layout.extent(role) * size), _PAGE_BYTES), _LINE_BYTES)
        cycles = cycles + _MISS_CYCLES * np.maximum(0, 1 - _L2_BYTES / (depth * spacing))
    return cycles


def _first_read_cycles(layout: Layout, points: Points) -> Floats:
    """One k of both inputs, which every block reads anew."""
    size, cycles = layout.problem.input_bytes, np.zeros(len(points))
    for role, other in (layout.along, layout.across), (layout.across, layout.along):
        per_element = np.full(len(points), size / _L3_BYTES_PER_CYCLE)
        if role in _strided_roles(layout):  # no prefetcher follows a stride this long
            used_of_line = np.minimum(layout.block(points, role), _LINE_BYTES / size)
            per_element += _MISS_CYCLES / used_of_line
        elif role == layout.along:
            per_element += _PACK_CYCLES * _is_packed(points)
        readers = ceil_div(layout.extent(other), layout.block(points, other))
        cycles += readers * layout.extent(role) * per_element
    return cycles


def _strided_roles(layout: Layout) -> list[Role]:
    """The roles whose input has each k in another cache line."""
    roles = layout.along, layout.across
    return [role for role in roles if not layout.is_k_contiguous(role)]
