"""Runs generated attention kernels on the emulator, which needs no GPU."""

import dataclasses
import math
import random

import numpy as np
import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.allowed import Allowed
from candidates.recipes.geometry.attention import AttentionGeometry
from candidates.recipes.mma_sync.attention.main_loop import build_attention
from candidates.recipes.mma_sync.attention.recipe import AttentionRecipe
from candidates.spaces import build_space
from tests.support.gpu_emulator import DTYPES, Workgroup
from tests.support.programs import (
    attention_model,
    inventory,
    loop_sizes,
    ranks_with,
    saved,
    target_of,
)

pytestmark = pytest.mark.slow

SCALE = 0.2
# Loops are b and g (heads), m (queries), n (a value's head), h (a key's head) and k (keys).
FORMS = {
    "prefill": ("bmh bkh bkn bmn", "b2 m64 k128 h32 n32", "", {}),
    "ragged": ("bmh bkh bkn bmn", "b2 m37 k77 h16 n48", "", {}),
    "turned values": ("bmh bkh bnk bmn", "b2 m32 k88 h32 n16", "", {}),
    "turned keys": ("bmh bhk kbn bmn", "b2 m32 k72 h32 n32", "", {"dtype": "bf16"}),
    "masked": ("bmh bkh bkn mk bmn", "b2 m40 k99 h16 n16", "", {}),
    "boolean mask": ("bmh bkh bkn bmk bmn", "b2 m16 k64 h16 n16", "", {"mask": "i1"}),
    "grouped extend": ("bgmh bkh bkn bgmn", "b2 g4 m5 k200 h32 n32", "k", {}),
    "decode": ("bh bkh bkn bk bn", "b3 k150 h32 n32", "k", {"mask": "f32"}),
    "dynamic": ("bgmh bkh kbn bgmk bgmn", "b2 g2 m45 k45 h16 n16", "mk", {}),
    "one key": ("bmh bkh bkn bmn", "b2 m1 k1 h16 n16", "mk", {}),
}


def problem_of(layouts, sizes, dynamic, types):
    model = saved(attention_model(layouts, sizes, dynamic, **types))
    (dispatch,) = inventory(model, target="sm_80", dims=["128"]).dispatches
    return dispatch.problem


def operands_of(problem, sizes, rng):
    """A mask hides whole steps of keys at the start, where a row's maximum is not yet a number."""
    *inputs, _ = problem.tensors
    arrays = [rng.uniform(-2, 2, [sizes[loop] for loop in operand.loops]) for operand in inputs]
    typed = [array.astype(DTYPES[problem.types.lhs]) for array in arrays[:3]]
    if problem.mask_type:
        is_hidden = arrays[3] < -1
        is_hidden[..., : is_hidden.shape[-1] // 2], is_hidden[..., -1] = True, False
        added = np.where(is_hidden, -np.inf, arrays[3])
        is_boolean = problem.mask_type == "i8"
        typed.append(
            (~is_hidden).astype("i1") if is_boolean else added.astype(DTYPES[problem.mask_type])
        )
    return typed


def reference(problem, operands):
    q, k, v, *mask, result = (list(tensor.loops) for tensor in problem.tensors)
    wide, rows = (
        [operand.astype(float) for operand in operands],
        [*problem.row_loops, *problem.nest.k],
    )
    scores = SCALE * np.einsum(wide[0], q, wide[1], k, rows)
    if mask:
        added = np.where(wide[3], 0, -np.inf) if problem.mask_type == "i8" else wide[3]
        scores += added.reshape(
            [added.shape[mask[0].index(i)] if i in mask[0] else 1 for i in rows]
        )
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum(weights / weights.sum(-1, keepdims=True), rows, wide[2], v, result)


def emulate(problem, recipe, sizes, operands, workgroup):
    """The workgroup's part of the result, and where that lies."""
    geometry = AttentionGeometry.of(problem, recipe.tile_m)
    tile = np.where(geometry.workgroup_tile, geometry.workgroup_tile, sizes)
    grid = -(-np.array(sizes) // tile)
    first = np.unravel_index(workgroup % math.prod(grid), grid) * tile

    def part(array, loops):
        return array, tuple(slice(first[i], min(first[i] + tile[i], sizes[i])) for i in loops)

    inputs = [part(a, tensor.loops) for a, tensor in zip(operands, problem.tensors, strict=False)]
    inputs.insert(3, np.full(recipe.threads, SCALE, np.float32))
    loops = geometry.result_loops, geometry.row_loops, geometry.row_loops
    results = [part(np.zeros([sizes[i] for i in axes]), axes) for axes in loops]
    with mlir.context(), np.errstate(all="ignore"):
        module, outcome = ir.Module.create(), Workgroup(recipe.threads)
        with ir.InsertionPoint(module.body):
            outcome.call(build_attention("attend", geometry, recipe), [*inputs, *results])
    outputs, _, sums = outcome.results
    assert outcome.bank_conflicts == 0
    return outputs / sums[..., None], results[0][1]


def assert_right(problem, recipe, sizes, workgroup):
    operands = operands_of(problem, sizes, np.random.default_rng(0))
    found, where = emulate(problem, recipe, sizes, operands, workgroup)
    error = 0.01 if problem.types.lhs == "bf16" else 0.002
    np.testing.assert_allclose(
        found, reference(problem, operands)[where], atol=error, err_msg=str(recipe)
    )


@pytest.mark.parametrize("form", FORMS)
def test_drawn_recipes_give_the_softmax_of_the_scores_times_the_values(form):
    problem, by_name, rng = (
        problem_of(*FORMS[form]),
        loop_sizes(FORMS[form][1]),
        random.Random(form),
    )
    space = build_space(problem, target_of("sm_80"), Allowed())
    nest = problem.nest
    actual = {loop: by_name["k" if loop in nest.k else "m"] for loop in nest.dynamic}
    sizes = [actual.get(loop, size) for loop, size in enumerate(nest.sizes)]
    ranks = ranks_with(space, pipeline="Recipe")
    ranks = ranks[space.points["tile_k"][ranks] <= 64]  # larger ones only take longer
    for warps_along_keys, workgroup in (1, -1), (2, 0), (4, -1):
        rank = rng.choice(ranks[space.points["subgroups_k"][ranks] == warps_along_keys].tolist())
        assert_right(problem, AttentionRecipe.of(space.knobs_at(rank)), sizes, workgroup)


def test_queries_that_iree_has_split_into_pages_are_tiled_across_pages():
    problem = problem_of("bgmh bkh bkn bgmn", "b1 g3 m16 k32 h16 n16", "g", {})
    assert problem.nest.dynamic == set(problem.nest.m[:1])
    space = build_space(problem, target_of("sm_80"), Allowed())
    recipe = AttentionRecipe.of(space.knobs_at(ranks_with(space, pipeline="Recipe", tile_m=32)[0]))
    sizes = [3 if loop in problem.nest.dynamic else n for loop, n in enumerate(problem.nest.sizes)]
    for workgroup in 0, 1:
        assert_right(problem, recipe, sizes, workgroup)


@pytest.mark.parametrize("change", [{"is_plain": False}, {"reads_from_buffers": False}])
def test_an_attention_that_a_recipe_would_get_wrong_has_none(change):
    problem = dataclasses.replace(problem_of(*FORMS["prefill"]), **change)
    space = build_space(problem, target_of("sm_80"), Allowed())
    assert len(space) and not len(ranks_with(space, pipeline="Recipe"))
