"""Attention, reductions and elementwise ops, whose entries match all the ops of a dispatch."""

import random
from pathlib import Path

import pytest

from benchmarks.llama_layer import Layer, layer_module
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import (
    BY_DEFAULT,
    PLAIN,
    attention_model,
    function,
    inventory,
    matmul,
    ranks_with,
    saved,
    space_of,
    target_of,
)
from tuner.compiler.applied_configs import Build, build_with_spec
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain

pytestmark = pytest.mark.slow

SQUARE = "tensor<64x64xf32>"
_EMPTY = f"\n  %e = tensor.empty() : {SQUARE}"
STREAMING = {
    "negate": f"\n  %r = arith.negf %a : {SQUARE}",
    "transpose": f"""{_EMPTY}
  %r = linalg.transpose ins(%a : {SQUARE}) outs(%e : {SQUARE}) permutation = [1, 0]""",
    "softmax": f"""{_EMPTY}
  %r = linalg.softmax dimension(1) ins(%a : {SQUARE}) outs(%e : {SQUARE}) -> {SQUARE}""",
}
# Its epilogue is the very op that `negate` consists of.
FUSED = matmul("p", "a", "a", 64, 64, 64) + f"\n  %r = arith.negf %p : {SQUARE}"
ATTENTIONS = {
    "prefill": "attention:4x256x256x64",
    "causal and grouped": "attention:8x128x128x64,causal,group=4",
    "extend": "attention:8x16x1024x64,masked,group=4",
    "decode": "attention:8x1x?x64,masked,group=4",
}


def model_of(bodies):
    arguments = {"a": "64x64xf32"}
    return "".join(
        function(name, arguments, body, "r", "64x64xf32") for name, body in bodies.items()
    )


def applied(program, target, entries):
    builder = KernelBuilder(Toolchain(target), Compiler(), Path.cwd())
    build = build_with_spec(builder, program, render_spec(entries))
    assert isinstance(build, Build), build
    return build.applied


def assert_each_applies_where_it_should(program, target, dispatches, choose):
    configs = {dispatch.problem: choose(dispatch.problem) for dispatch in dispatches}
    expected = {
        site.executable: configs[dispatch.problem]
        for dispatch in dispatches
        for site in dispatch.sites
    }
    assert applied(program, target, [SpecEntry(*item) for item in configs.items()]) == expected


@pytest.mark.parametrize("target", ["sm_80", "gfx942", "gfx1100"])
def test_entries_for_streaming_ops_apply_to_their_own_dispatches_alone(target):
    model, rng = model_of(STREAMING | {"fused": FUSED}), random.Random(target)
    found = inventory(saved(model), target=target).dispatches
    dispatches = [dispatch for dispatch in found if dispatch.kind != "gemm"]
    assert len({dispatch.problem for dispatch in dispatches}) == len(STREAMING)

    def drawn(problem):
        space = build_space(problem, target_of(target), PLAIN)
        return space.candidate(rng.randrange(len(space))).config

    for _ in range(2):
        assert_each_applies_where_it_should(model, target, dispatches, drawn)


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
@pytest.mark.parametrize("form", ATTENTIONS)
def test_each_form_of_attention_compiles_with_irees_own_pipelines(form, target):
    (dispatch,) = (found := inventory(ATTENTIONS[form], target=target)).dispatches
    space = build_space(dispatch.problem, target_of(target), PLAIN)
    by_pipeline = [ranks_with(space, pipeline=label) for label in space.knobs[0].labels]
    assert len(by_pipeline[0]) or form == "decode"
    for rank in (ranks[0] for ranks in by_pipeline if len(ranks)):
        config = space.candidate(rank).config
        program = found.models[0].source.program
        assert_each_applies_where_it_should(program, target, [dispatch], lambda _, c=config: c)


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_scalar_attention_has_a_lane_along_the_keys_for_each_subgroup(target):
    """Otherwise IREE's kernel is wrong, which only a GPU can show."""
    points = space_of(ATTENTIONS["decode"], target, PLAIN).points
    lanes = target_of(target).subgroup_size // points["lanes_head"]
    assert (points["subgroups_k"] <= lanes).all() and (points["subgroups_k"] == lanes).any()


def test_both_intrinsics_of_attention_are_knobs():
    space = space_of(ATTENTIONS["prefill"], "gfx942")
    pairs = set(zip(space.points["intrinsic_qk"], space.points["intrinsic_pv"], strict=True))
    assert any(qk != pv for qk, pv in pairs)


def test_attention_that_changes_its_scores_has_its_own_entry_and_no_recipe():
    form = "bmh bkh bkn bmn", "b2 m64 k64 h32 n32"
    capped = attention_model(*form, body="%y = math.tanh %x : f32", score="%y")
    model = attention_model(*form) + capped.replace("@main", "@capped")
    plain, changed = inventory(saved(model), target="sm_80").dispatches
    problems = plain.problem, changed.problem
    spaces = [build_space(problem, target_of("sm_80"), BY_DEFAULT) for problem in problems]
    assert [len(ranks_with(space, pipeline="Recipe")) > 0 for space in spaces] == [True, False]
    assert_each_applies_where_it_should(
        model, "sm_80", [plain], lambda _: spaces[0].candidate(0).config
    )


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_a_decoder_layer_compiles_with_an_entry_for_every_dispatch(target):
    layer = saved(layer_module(Layer(heads=8, key_heads=2, head_size=64, hidden=1024)))
    found = inventory(layer, target=target, dims=["256"])

    def best(problem):
        return build_space(problem, target_of(target), BY_DEFAULT).candidate(0).config

    assert_each_applies_where_it_should(Path(layer), target, found.dispatches, best)
