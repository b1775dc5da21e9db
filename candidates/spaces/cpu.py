"""Contractions and direct convolutions on the CPU: a tile per task, and a tile in registers."""

import functools

import numpy as np
from iree.compiler import ir

from candidates import attributes
from candidates.mlir import bit_width
from candidates.points import Floats, Points, ceil_div, divisors, powers_of_two
from candidates.problem import Conv, LoopNest, Problem, Role
from candidates.space import Knob, Knobs, Space
from candidates.target import CpuTarget
from candidates.tiling import per_loop

_KNOBS = ("tile_m", "tile_n", "vector_m", "vector_n", "vector_k")
_MAX_TILE = 256
_MAX_VECTOR = 64
_MAX_VECTOR_K = 16
# More vector operations than this in one step take seconds to compile.
_MAX_UNROLLED_VECTORS = 256

_CLOCK_GHZ = 3.0
_FMA_PORTS = 2
_FMA_LATENCY = 4
_SPILL_CYCLES = 4
_L1_BYTES = 48 * 1024
_L2_BYTES_PER_CYCLE = 32
_TASK_CYCLES = 1000


def cpu_space(problem: Problem, target: CpuTarget) -> Space:
    nest = problem.nest
    lanes = target.vector_bytes * 8 // bit_width(problem.types.accumulator)
    vector_k = divisors(_inner_extent(nest, "k"), _MAX_VECTOR_K)
    points = _splits(problem, "m").cross(_splits(problem, "n")).vary(vector_k=vector_k)
    along, across = _vector_roles(nest)
    accumulators = points[f"vector_{across}"] * ceil_div(points[f"vector_{along}"], lanes)
    # LLVM takes a vector of several registers apart unless its width is a power of two.
    width = points[f"vector_{along}"]
    points = points.select(
        ((width < lanes) | (width & (width - 1) == 0))
        & (accumulators <= target.vector_registers)
        & (accumulators * points["vector_k"] <= _MAX_UNROLLED_VECTORS)
    )
    return Space(
        [Knob(name) for name in _KNOBS],
        points,
        _estimate_us(problem, target, points, lanes),
        functools.partial(_lower, problem),
    )


def _inner_extent(nest: LoopNest, role: Role) -> int:
    return (1, *nest.extents(role))[-1]


def _vector_roles(nest: LoopNest) -> tuple[Role, Role]:
    """The role that lies along the vector lanes, and the one that is broadcast."""
    return ("m", "n") if nest.contiguous[2] in nest.m else ("n", "m")


def _splits(problem: Problem, role: Role) -> Points:
    extent = _inner_extent(problem.nest, role)
    tiles = {*divisors(extent, _MAX_TILE)}
    if not isinstance(problem, Conv):  # only the GEMM pipeline peels off partial tiles
        limit = min(extent, _MAX_TILE)
        tiles.update(powers_of_two(limit))
        if role == _vector_roles(problem.nest)[1]:
            # Accumulators fill half of the registers with 4 or 8 rows, and most with 6 or 12.
            tiles.update(3 * size for size in powers_of_two(limit // 3))
    rows = ((tile, vector) for tile in sorted(tiles) for vector in divisors(tile, _MAX_VECTOR))
    return Points.of_rows([f"tile_{role}", f"vector_{role}"], rows)


def _estimate_us(problem: Problem, target: CpuTarget, points: Points, lanes: int) -> Floats:
    nest, size = problem.nest, bit_width(problem.types.lhs) / 8
    along, across = _vector_roles(nest)
    rows, vectors = points[f"vector_{across}"], ceil_div(points[f"vector_{along}"], lanes)
    depth, k = points["vector_k"], nest.volume("k")

    # Cycles for one k of one register tile.
    loads = rows + vectors
    if nest.is_k_contiguous(1 if along == "n" else 0):  # lanes must be gathered or transposed
        loads = loads + points[f"vector_{along}"] * (1 + np.log2(depth)) / depth * 2
    spills = np.maximum(0, rows * vectors + vectors + 2 - target.vector_registers)
    streams = k * points[f"vector_{along}"] * size > _L1_BYTES
    fill = (points[f"vector_{along}"] * streams + rows) * size / _L2_BYTES_PER_CYCLE
    step = np.maximum(np.hypot(rows * vectors, 1.5 * loads) / _FMA_PORTS, _FMA_LATENCY)
    # Unrolling k saves loop overhead, and costs registers.
    step = step + fill + _SPILL_CYCLES * spills + 1 / depth + depth / _MAX_VECTOR_K

    m, n = points["tile_m"], points["tile_n"]
    register_tiles = (m // points["vector_m"]) * (n // points["vector_n"])
    first_touch = (m + n) * k * size / _L2_BYTES_PER_CYCLE
    task = register_tiles * k * step + first_touch + _TASK_CYCLES
    inner_m, inner_n = _inner_extent(nest, "m"), _inner_extent(nest, "n")
    outer = problem.flops // (2 * k * inner_m * inner_n)
    tasks = outer * ceil_div(inner_m, m) * ceil_div(inner_n, n)
    # Tasks are stolen one at a time, so on average half of one is left over at the end.
    return np.asarray((ceil_div(tasks, target.cores) + 0.5) * task / (1000 * _CLOCK_GHZ))


def _lower(problem: Problem, knobs: Knobs) -> ir.Attribute:
    nest = problem.nest

    def sizes(prefix: str, *roles: Role) -> list[int]:
        """The knob's value on each role's innermost loop, and 1 on its others."""
        tile: dict[int, int] = {}
        for role in roles:
            tile |= dict.fromkeys(nest.loops(role), 1)
            tile |= dict.fromkeys(nest.loops(role)[-1:], int(knobs.get(f"{prefix}_{role}", 1)))
        return per_loop(nest, tile)

    distribution = sizes("tile", "batch", "m", "n")
    tiles = {
        "distribution": distribution,
        "vector_common_parallel": sizes("vector", "batch", "m", "n"),
        "vector_reduction": sizes("vector", "k"),
    }
    partial = any(tile and size % tile for size, tile in zip(nest.sizes, distribution, strict=True))
    pipeline = "ConvTileAndDecomposeExpert" if isinstance(problem, Conv) else "DoubleTilingExpert"
    return attributes.cpu_compilation_info(pipeline, tiles, peel_loops=partial)
