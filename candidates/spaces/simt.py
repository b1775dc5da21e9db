"""Contractions and convolutions on a GPU's scalar units, for types that no intrinsic takes."""

import functools

import numpy as np
from iree.compiler import ir

from candidates.cost import WorkgroupDemand, gpu_time_us
from candidates.mlir import attributes
from candidates.problem import INPUT_ROLES, Contraction, Conv, LoopNest, Problem, Role
from candidates.space import PIPELINE, Knob, Knobs, Space
from candidates.space.points import Points, ceil_div, divisors
from candidates.space.tiling import padding_entry, part_sizes, per_loop, spread_tile, tile_sizes
from candidates.target import GpuTarget

NAME = "TileAndFuseScalar"  # the `pipeline` knob's value

_KNOBS = ("tile_m", "tile_n", "tile_k", "threads_m", "threads_n")
_MAX_TILE = 256
_MAX_TILE_K = 64
_MAX_THREAD_TILE = 8
_MAX_UNROLLED_MACS = 1024


def simt_space(problem: Contraction, target: GpuTarget) -> Space:
    nest = problem.gemm_nest
    # IREE cannot bufferize the part of a bias that an overhanging tile starts from.
    padded = not (isinstance(problem, Conv) and problem.starts_from_bias)
    points = _splits(nest, "m", padded).cross(_splits(nest, "n", padded))
    threads = points["threads_m"] * points["threads_n"]
    fills_subgroups = threads % target.subgroup_size == 0
    # A result too small to fill one subgroup leaves some threads idle.
    useful = fills_subgroups if fills_subgroups.any() else threads > 0
    points = points.select(useful & (threads <= target.max_threads))
    may_pad_k = problem.body.is_plain
    steps = tile_sizes(nest.extents("k")[-1:], 1, _MAX_TILE_K, padded=may_pad_k)
    points = points.vary(tile_k=steps if may_pad_k or not nest.ends_dynamic("k") else [1])

    demand = _demand(problem, target, points)
    macs = points["tile_m"] * points["tile_n"] * points["tile_k"] // demand.threads
    # Half the limit leaves room for the padding of rows.
    legal = (macs <= _MAX_UNROLLED_MACS) & (
        demand.shared_memory_bytes <= target.max_shared_memory_bytes // 2
    )
    return Space(
        [Knob(PIPELINE, [NAME]), *map(Knob, _KNOBS)],
        points.select(legal).assign(pipeline=0),
        gpu_time_us(problem, nest, points, demand, target.chip)[legal],
        functools.partial(_lower, problem, target),
    )


def _splits(nest: LoopNest, role: Role, padded: bool) -> Points:
    tiles = tile_sizes(nest.extents(role), 1, _MAX_TILE, padded)
    rows = ((tile, tile // held) for tile in tiles for held in divisors(tile, _MAX_THREAD_TILE))
    return Points.of_rows([f"tile_{role}", f"threads_{role}"], rows)


def _demand(problem: Problem, target: GpuTarget, points: Points) -> WorkgroupDemand:
    m, n, k = points["tile_m"], points["tile_n"], points["tile_k"]
    threads = points["threads_m"] * points["threads_n"]
    rows, columns = m / points["threads_m"], n / points["threads_n"]
    size = problem.input_bytes
    tile_bytes = (m + n) * k * size
    registers = 32 + rows * columns + 4 * (rows + columns)
    return WorkgroupDemand(
        subgroups=ceil_div(threads, target.subgroup_size),
        threads=threads,
        needed_registers=registers,
        wanted_registers=registers,
        shared_memory_bytes=tile_bytes.astype(int),
        epilogue_cycles=m * n / 4,
        math_cycles=m * n * k / target.chip.scalar_macs,
        global_bytes=tile_bytes,
        shared_traffic_bytes=2 * tile_bytes + threads * (rows + columns) * k * size / 2,
        exposed_loads=np.maximum(1, tile_bytes / threads / 32),
    )


def _lower(problem: Problem, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest = problem.gemm_nest
    m, n, k = (spread_tile(nest, role, int(knobs[f"tile_{role}"])) for role in (*INPUT_ROLES, "k"))
    threads_m, threads_n = int(knobs["threads_m"]), int(knobs["threads_n"])
    batch = dict.fromkeys(nest.batch, 1)
    config = {
        "workgroup": per_loop(nest, batch | m | n),
        "thread": per_loop(nest, batch | part_sizes(m, threads_m) | part_sizes(n, threads_n)),
        "reduction": per_loop(nest, k),
        "promote_operands": [0, 1],
        **padding_entry(nest, batch | m | n | k),
    }
    threads, is_conv = threads_m * threads_n, isinstance(problem, Conv)
    return attributes.gpu_compilation_info(
        "TileAndFuse", config, threads, target.subgroup_size, implicit_gemm=is_conv
    )
