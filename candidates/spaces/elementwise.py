"""Elementwise ops and transposes on a GPU, by `TileAndFuse`'s plain distribution over threads."""

import functools
import itertools
import math
from enum import IntEnum

import numpy as np
from iree.compiler import ir

from candidates.cost import SECTOR_BYTES, streaming_time_us
from candidates.mlir import attributes, bit_width
from candidates.problem import Elementwise, LoopNest, Role
from candidates.space import Knob, Knobs, Space
from candidates.space.points import Column, Floats, Points, ceil_div, powers_of_two
from candidates.space.tiling import per_loop, spread_tile, tile_sizes
from candidates.target import GpuTarget

_MAX_THREADS = 512
_MAX_TILE = 4096
_MAX_VECTOR = 8
_MAX_THREAD_ELEMENTS = 32
_MAX_STAGED_BYTES = 32 * 1024


class Staging(IntEnum):
    """How a transposed operand gets between memory and its threads."""

    direct = 0
    shared = 1


_SIZES = ("tile_m", "tile_n", "vector_m", "vector_n")
_KNOBS = (*map(Knob, _SIZES), Knob.among("staging", Staging))


def elementwise_space(problem: Elementwise, target: GpuTarget) -> Space:
    nest = problem.nest
    points = _splits(nest, "m").cross(_splits(nest, "n"))
    points = points.vary(staging=Staging if problem.transposed_operands else [Staging.direct])
    threads, tile = _threads(points), points["tile_m"] * points["tile_n"]
    staged = tile * len(problem.transposed_operands) * problem.input_bits // 8
    is_direct = points["staging"] == Staging.direct
    keep = (
        (threads <= min(_MAX_THREADS, target.max_threads))
        & (tile <= _MAX_THREAD_ELEMENTS * threads)
        & (is_direct | ((staged <= _MAX_STAGED_BYTES) & _is_exact(nest, points)))
    )
    fills_subgroups = keep & (threads % target.subgroup_size == 0)
    points = points.select(fills_subgroups if fills_subgroups.any() else keep & is_direct)
    estimate = _estimate_us(problem, target, points)
    return Space(_KNOBS, points, estimate, functools.partial(_lower, problem, target))


def _splits(nest: LoopNest, role: Role) -> Points:
    """Each tile of a workgroup, with each of a thread that lies within the role's last loop."""
    extents, vectors = nest.extents(role) or (1,), powers_of_two(_MAX_VECTOR)
    if role == "m":  # rows are tiled no further out than their last dynamic loop
        last_dynamic = max((i for i, loop in enumerate(nest.m) if loop in nest.dynamic), default=0)
        extents = extents[last_dynamic:]
    tiles = {*tile_sizes(extents, 1, _MAX_TILE)}
    if role == "n":
        tiles.update(size for size in powers_of_two(min(extents[-1], _MAX_TILE)) if size >= 32)
    pairs = itertools.product(sorted(tiles), vectors)
    rows = ((tile, vector) for tile, vector in pairs if math.gcd(tile, extents[-1]) % vector == 0)
    return Points.of_rows([f"tile_{role}", f"vector_{role}"], rows)


def _threads(points: Points) -> Column:
    return points["tile_m"] * points["tile_n"] // (points["vector_m"] * points["vector_n"])


def _is_exact(nest: LoopNest, points: Points) -> Column:
    is_static = not (nest.ends_dynamic("m") or nest.ends_dynamic("n"))
    return np.asarray((nest.volume("n") % points["tile_n"] == 0) & is_static)


def _estimate_us(problem: Elementwise, target: GpuTarget, points: Points) -> Floats:
    nest, size = problem.nest, bit_width(problem.types.accumulator) / 8
    is_direct = points["staging"] == Staging.direct

    def waste(run: Column, vector: Column) -> Floats:
        """Of partly used sectors, and of narrow accesses."""
        return np.maximum(1, SECTOR_BYTES / (run * size)) + 2 / (vector * size)

    cost = waste(points["tile_n"], points["vector_n"])
    if problem.transposed_operands:
        lanes_down = np.maximum(target.subgroup_size * points["vector_n"] // points["tile_n"], 1)
        run = np.where(is_direct, lanes_down * points["vector_m"], points["tile_m"])
        cost += waste(np.minimum(run, points["tile_m"]), np.where(is_direct, points["vector_m"], 4))
    workgroups = ceil_div(nest.volume("m"), points["tile_m"]) * ceil_div(
        nest.volume("n"), points["tile_n"]
    )
    traffic = 2 * size * nest.volume("m") * nest.volume("n") * cost
    traffic *= np.where(_is_exact(nest, points), 1, 1.3) * (1 + 0.02 * points["vector_m"])
    return streaming_time_us(target.chip, traffic, workgroups, _threads(points), 1)


def _lower(problem: Elementwise, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest = problem.nest
    tile_m, tile_n, vector_m, vector_n = (int(knobs[name]) for name in _SIZES)
    rows = spread_tile(nest, "m", tile_m) if nest.m else {}
    vectors = dict.fromkeys(nest.m[-1:], vector_m) | {nest.n[0]: vector_n}
    config: dict[str, attributes.Entry] = {
        "workgroup": per_loop(nest, rows | {nest.n[0]: tile_n}),
        "thread": per_loop(nest, vectors, default=1),
    }
    if knobs["staging"] == Staging.shared.name:
        config["promote_operands"] = problem.transposed_operands
    threads = tile_m * tile_n // (vector_m * vector_n)
    return attributes.gpu_compilation_info("TileAndFuse", config, threads, target.subgroup_size)
