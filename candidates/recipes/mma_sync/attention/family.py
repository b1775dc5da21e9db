"""The family of recipes for attention."""

from typing import TypeGuard

import numpy as np
from iree.compiler import ir

from candidates.allowed import Precision
from candidates.cost import AttentionDemand, attention_time_us, register_limit
from candidates.problem import Attention, Problem
from candidates.recipes.family import Family, Launch
from candidates.recipes.geometry import ACCUMULATOR_BYTES, CHUNK_BYTES, result_pitch
from candidates.recipes.geometry.attention import (
    CHUNK,
    AttentionGeometry,
    AttentionInput,
    query_tile,
)
from candidates.recipes.mma_sync.attention.recipe import SLICE, AttentionRecipe, Queries
from candidates.recipes.mma_sync.tensor_cores import MMA_ROWS, WARP_SIZE, has_tensor_core
from candidates.space import Knob, SharedLayout
from candidates.space.points import Floats, Points, ceil_div
from candidates.space.tiling import tile_counts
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
_MAX_HEAD = 256
_MASK_TYPES = (None, "f16", "bf16", "f32", "i8")


def _fits(problem: Problem) -> TypeGuard[Attention]:
    if not (isinstance(problem, Attention) and problem.is_plain and problem.reads_from_buffers):
        return False
    nest, heads = problem.nest, (problem.head_size, problem.nest.volume("n"))
    query, key, value, *_, result = problem.tensors
    return (
        problem.types.inputs in (("f16", "f16"), ("bf16", "bf16"))
        and problem.mask_type in _MASK_TYPES
        and (len(problem.head), len(nest.n), len(nest.k)) == (1, 1, 1)
        and all(len(tensor.loops) == len(tensor.shape) for tensor in problem.tensors)
        and all(size % SLICE == 0 and size <= _MAX_HEAD for size in heads)
        and query.loops[-1] == problem.head[0]
        and key.loops[-1] in (*problem.head, *nest.k)
        and value.loops[-1] in (*nest.n, *nest.k)
        and result.loops[-1] == nest.n[0]
        and key.shape[-1] % CHUNK == value.shape[-1] % CHUNK == 0
    )


def _points(problem: Attention, target: GpuTarget, _: Precision) -> tuple[Points, Floats] | None:
    if not has_tensor_core(target, problem.types):
        return None
    nest, chip = problem.nest, target.chip
    rows = [(warps * count, warps) for warps in _WARPS_M for count in _WARP_ROWS]
    keys = [(warps * count, warps) for warps in _WARPS_K for count in _WARP_KEYS]
    found = (
        Points.of_rows(["tile_m", "subgroups_m"], rows)
        .cross(Points.of_rows(["tile_k", "subgroups_k"], keys))
        .vary(stages=_STAGES, queries=Queries)
        .assign(tile_n=nest.volume("n"), shared_layout=SharedLayout.swizzled)
    )
    demand, steps = _demand(problem, target, found), ceil_div(nest.volume("k"), found["tile_k"])
    copies = found["tile_k"] * (problem.head_size + nest.volume("n")) // CHUNK
    is_one_step = (steps == 1) & nest.is_static("k")
    keep = (
        (demand.subgroups <= _MAX_WARPS)
        & (demand.registers <= register_limit(chip, demand.threads) + _SPARE_REGISTERS)
        & (demand.shared_memory_bytes <= target.max_shared_memory_bytes)
        & (copies <= _MAX_COPIES_PER_STEP * demand.threads)
        & (found["tile_m"] < 2 * max(nest.volume("m"), MMA_ROWS))
        & (found["tile_k"] < 2 * max(nest.volume("k"), SLICE))
        & ((found["stages"] == 1) == is_one_step)
        & (found["stages"] <= np.maximum(steps, 2))
    )
    # The model cannot judge these, so a prior keeps the head of the ranking varied in its tiles.
    prior = 1 + 0.04 * (found["queries"] + found["stages"] + found["subgroups_k"])
    return found.select(keep), (prior * attention_time_us(problem, chip, found, demand))[keep]


def _demand(problem: Attention, target: GpuTarget, found: Points) -> AttentionDemand:
    nest, head, value = problem.nest, problem.head_size, problem.nest.volume("n")
    m, k, warps = found["tile_m"], found["tile_k"], found["subgroups_m"] * found["subgroups_k"]
    rows, keys = m // found["subgroups_m"], k // found["subgroups_k"]
    held = np.where(found["queries"] == Queries.registers, head, SLICE)
    buffers = (m * head + found["stages"] * k * (head + value)) // CHUNK * CHUNK_BYTES
    return AttentionDemand(
        workgroups=nest.volume("batch") * tile_counts(nest, "m", m, lambda n: query_tile(nest, n)),
        subgroups=warps,
        threads=warps * WARP_SIZE,
        registers=56 + rows * (value + keys + held / 2) / WARP_SIZE,
        shared_memory_bytes=np.maximum(buffers, m * result_pitch(value) * ACCUMULATOR_BYTES),
        macs_per_cycle=target.chip.matrix_macs * _MATRIX_SHARE,
        waiting_cycles=float(target.chip.load_latency),
    )


def _spell_geometry(_: AttentionRecipe, geometry: AttentionGeometry) -> str:
    def spell(operand: AttentionInput | None) -> str:
        if operand is None:
            return "None"
        layout = f"loops={operand.loops}, strides={operand.strides}"
        return f"Operand(element_type='{operand.element_type}', {layout})"

    return (
        f"AttentionGeometry(query={spell(geometry.query)}, key={spell(geometry.key)}, "
        f"value={spell(geometry.value)}, mask={spell(geometry.mask)}, "
        f"scale_type='{geometry.scale_type}', result_loops={geometry.result_loops}, "
        f"row_loops={geometry.row_loops}, key_loop={geometry.key_loop}, "
        f"head_loop={geometry.head_loop}, value_loop={geometry.value_loop}, keys={geometry.keys}, "
        f"head_size={geometry.head_size}, value_size={geometry.value_size}, rows={geometry.rows}, "
        f"is_ragged={geometry.is_ragged}, workgroup_tile={geometry.workgroup_tile})"
    )


def _emit(name: str, recipe: AttentionRecipe, geometry: AttentionGeometry) -> ir.Operation:
    # The GPU's dialects are slow to import.
    from candidates.recipes.mma_sync.attention.main_loop import build_attention

    return build_attention(name, geometry, recipe)


MMA_SYNC_ATTENTION = Family(
    name="recipe_attention",
    revision=3,
    pipeline="Recipe",
    knobs=[Knob("tile_n"), *AttentionRecipe.space_knobs()],
    recipe=AttentionRecipe,
    fits=_fits,
    points=_points,
    geometry=lambda problem, recipe: AttentionGeometry.of(problem, recipe.tile_m),
    launch=lambda recipe: Launch(recipe.threads, WARP_SIZE),
    label=lambda recipe, _: f"{recipe.tile_m}x{recipe.tile_k}",
    spell_geometry=_spell_geometry,
    emit=_emit,
)
