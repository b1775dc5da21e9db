"""Attention on NVIDIA's tensor cores, lowered by recipes."""

import math

import numpy as np
from iree.compiler import ir

from candidates.problem import Attention
from candidates.recipes.attention.geometry import CHUNK, SLICE, fits_a_recipe, query_tile
from candidates.recipes.attention.recipe import AttentionRecipe, Queries
from candidates.recipes.footprint import SUM_BYTES, result_pitch
from candidates.recipes.lowering import Lowering
from candidates.recipes.recipe import CHUNK_BYTES, MMA_ROWS, WARP_SIZE
from candidates.space import Knobs, SharedLayout
from candidates.space.points import Column, Floats, Points, ceil_div
from candidates.spaces.attention.estimate import Demand, time_us
from candidates.target import GpuTarget

_WARPS_M = (1, 2, 4, 8)
_WARPS_K = (1, 2, 4)  # their maxima must fit the padding of a row
_WARP_ROWS = (16, 32)
_WARP_KEYS = (16, 32, 64, 128)
_STAGES = (1, 2, 3, 4)
_MAX_WARPS = 8
_MAX_COPIES_PER_STEP = 32
_SPARE_REGISTERS = 24
_MATRIX_SHARE = 0.55


def points(problem: Attention, target: GpuTarget) -> tuple[Points, Floats]:
    nest, chip = problem.nest, target.chip
    rows = [(warps * each, warps) for warps in _WARPS_M for each in _WARP_ROWS]
    keys = [(warps * each, warps) for warps in _WARPS_K for each in _WARP_KEYS]
    if not (target.has_cp_async and fits_a_recipe(problem)):
        rows = []
    found = (
        Points.of_rows(["tile_m", "subgroups_m"], rows)
        .cross(Points.of_rows(["tile_k", "subgroups_k"], keys))
        .vary(stages=_STAGES, queries=Queries)
        .assign(tile_n=nest.volume("n"), shared_layout=SharedLayout.swizzled)
    )
    demand, steps = _demand(problem, target, found), ceil_div(nest.volume("k"), found["tile_k"])
    limit = np.minimum(chip.registers_per_thread, chip.register_file // demand.threads)
    copies = found["tile_k"] * (problem.head_size + nest.volume("n")) // CHUNK
    is_one_step = (steps == 1) & nest.is_static("k")
    keep = (
        (demand.subgroups <= _MAX_WARPS)
        & (demand.registers <= limit + _SPARE_REGISTERS)
        & (demand.shared_memory_bytes <= target.max_shared_memory_bytes)
        & (copies <= _MAX_COPIES_PER_STEP * demand.threads)
        & (found["tile_m"] < 2 * max(nest.volume("m"), MMA_ROWS))
        & (found["tile_k"] < 2 * max(nest.volume("k"), SLICE))
        & ((found["stages"] == 1) == is_one_step)
        & (found["stages"] <= np.maximum(steps, 2))
    )
    # The model cannot judge these, so a prior keeps the head of the ranking varied in its tiles.
    prior = 1 + 0.04 * (found["queries"] + found["stages"] + found["subgroups_k"])
    return found.select(keep), (prior * time_us(problem, chip, found, demand))[keep]


def lower(problem: Attention, _: GpuTarget, knobs: Knobs) -> ir.Attribute:
    return Lowering.of(problem, AttentionRecipe.of(knobs)).config()


def _demand(problem: Attention, target: GpuTarget, found: Points) -> Demand:
    head, value = problem.head_size, problem.nest.volume("n")
    m, k, warps = found["tile_m"], found["tile_k"], found["subgroups_m"] * found["subgroups_k"]
    rows, keys = m // found["subgroups_m"], k // found["subgroups_k"]
    held = np.where(found["queries"] == Queries.registers, head, SLICE)
    rings = (m * head + found["stages"] * k * (head + value)) // CHUNK * CHUNK_BYTES
    return Demand(
        workgroups=problem.nest.volume("batch") * _tile_counts(problem, m),
        subgroups=warps,
        threads=warps * WARP_SIZE,
        registers=56 + rows * (value + keys + held / 2) / WARP_SIZE,
        shared_memory_bytes=np.maximum(rings, m * result_pitch(value) * SUM_BYTES),
        macs_per_cycle=target.chip.matrix_macs * _MATRIX_SHARE,
        waiting_cycles=float(target.chip.load_latency),
    )


def _tile_counts(problem: Attention, sizes: Column) -> Column:
    def count(size: int) -> int:
        nest, tile = problem.nest, query_tile(problem.nest, size)
        return math.prod(math.ceil(nest.sizes[loop] / tile.get(loop, 1)) for loop in nest.m)

    return np.array([count(int(size)) for size in sizes], np.int64)
