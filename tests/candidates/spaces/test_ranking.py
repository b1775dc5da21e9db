"""Whole spaces of products, for any sizes."""

import operator
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, iree_gpu

from candidates import mlir
from candidates.recipes.lowering import recipe_in
from candidates.spaces import build_space
from candidates.target.chips import typical_chip
from tests.support.programs import (
    BY_DEFAULT,
    GPU_TARGETS,
    PLAIN,
    gemm_problem,
    ranks_by_form,
    ranks_with,
    space_of,
    target_of,
)
from tests.support.shape_strategies import convs

pytestmark = pytest.mark.slow


sizes = st.integers(1, 3000) | st.integers(1, 64).map(lambda count: 64 * count)
widths = st.builds(operator.mul, st.integers(8, 320), st.integers(1, 10))
layouts, types = st.sampled_from(["nn", "nt", "tn", "tt"]), st.sampled_from(["f16", "f32"])


@pytest.mark.parametrize("arch", ["sm_80", "sm_89", "sm_90"])
def test_a_recipe_leads_the_ranking_of_a_large_gemm_on_every_nvidia_chip(arch):
    target = replace(target_of("sm_89"), chip=typical_chip(arch, None))
    space = build_space(gemm_problem(2048, 4096, 4096, "nt", "f16"), target, BY_DEFAULT)
    assert space.knobs_at(0)["pipeline"] == "Recipe"


@settings(max_examples=80)
@given(sizes, sizes, sizes, layouts, types, st.sampled_from(GPU_TARGETS))
def test_any_gemm_has_a_ranked_space_of_consistent_configs(m, n, k, layout, dtype, target_name):
    target = target_of(target_name)
    space = build_space(gemm_problem(m, n, k, layout, dtype), target, PLAIN)
    assert np.isfinite(space.estimate_us).all()
    assert (np.diff(space.estimate_us) >= 0).all()
    for rank in {0, len(space) // 2, len(space) - 1}:
        candidate = space.candidate(rank)
        assert space.rank_of(candidate.knobs) == rank
        with mlir.context():
            info = iree_codegen.CompilationInfoAttr(ir.Attribute.parse(candidate.config))
            config = iree_gpu.LoweringConfigAttr(info.lowering_config)
            threads = iree_codegen.TranslationInfoAttr(info.translation_info).workgroup_size[0]
            tile_m, tile_n, _ = config.workgroup_tile_sizes
            is_masked = candidate.knobs["pipeline"] == "VectorDistributeScalar"
            exact = m % tile_m == n % tile_n == 0
            exact &= is_masked or k % candidate.knobs["tile_k"] == 0
            assert exact != ("padding" in config.attributes)
        assert threads <= target.max_threads


@settings(max_examples=8)
@given(convs(), st.sampled_from(["sm_80", "gfx942"]))
def test_any_convolution_has_a_ranked_space_of_distinct_configs(shape, target):
    space = space_of(str(shape), target, PLAIN)
    assert np.isfinite(space.estimate_us).all()
    ranks = {found[end] for found in ranks_by_form(space).values() for end in (0, -1)}
    assert all(space.rank_of(space.knobs_at(rank)) == rank for rank in ranks)
    assert len({space.candidate(rank).config for rank in ranks}) == len(ranks)


@settings(max_examples=25)
@given(sizes, widths, st.integers(1, 300), layouts, st.sampled_from(["sm_80", "sm_89"]))
def test_any_gemm_of_whole_slices_has_recipes_that_fit(m, n, slices, layout, target_name):
    target, problem = (
        target_of(target_name),
        gemm_problem(m, n, 16 * slices, layout, "f16"),
    )
    space = build_space(problem, target, BY_DEFAULT)
    ranks = ranks_with(space, pipeline="Recipe")
    assert np.isfinite(space.estimate_us).all()
    assert len(space) - len(ranks) == len(build_space(problem, target, PLAIN))
    for rank in ranks[[0, len(ranks) // 2, -1]]:
        candidate = space.candidate(rank)
        recipe = recipe_in(candidate.config)
        assert space.rank_of(candidate.knobs) == rank
        assert recipe.knobs.items() <= candidate.knobs.items()
        assert recipe.tile_n % 8 == recipe.tile_k % 16 == 0
        rings = recipe.stages * (recipe.tile_m + recipe.tile_n) * recipe.tile_k * 2
        assert max(rings, recipe.tile_m * recipe.tile_n * 4) <= target.max_shared_memory_bytes
        assert recipe.threads <= target.max_threads
