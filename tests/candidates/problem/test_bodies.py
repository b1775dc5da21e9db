"""A contraction's body is matched and lowered as it is written."""

import functools
import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from candidates.rewrites.padding import Padding
from candidates.space import PIPELINE
from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes
from candidates.spec.soundness import why_unsound
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.bodies import (
    CONV,
    EXPONENTIALS,
    GEMM,
    HALVES,
    NEGATED,
    PRODUCT,
    bytes_body,
    contraction,
)
from tests.support.programs import BY_DEFAULT, PLAIN, inventory, saved, target_of
from tuner.compiler.applied_configs import build_with_spec
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain

pytestmark = pytest.mark.slow

BYTES = ("i8", "i8", "i32")
BODIES = {
    "signed": (bytes_body(), BYTES),
    "unsigned": (bytes_body("extui", "extui"), BYTES),
    "unsigned lhs": (bytes_body("extui", "extsi"), BYTES),
    "unsigned rhs": (bytes_body("extsi", "extui"), BYTES),
    "zero point": (bytes_body(zero_point=17), BYTES),
    "product": (PRODUCT, HALVES),
    "negated": (NEGATED, HALVES),
    "exponentials": (EXPONENTIALS, HALVES),
}
# IREE takes a GEMM with a zero point for a reduction.
CASES = [case for case in itertools.product([GEMM, CONV], BODIES) if case != (GEMM, "zero point")]
CASES.remove((CONV, "exponentials"))


@functools.cache
def problem_of(kind, name, target="sm_80"):
    (dispatch,) = inventory(saved(contraction(kind, *BODIES[name])), target=target).dispatches
    return dispatch.problem


def one_of_each_pipeline(problem, target, allowed=BY_DEFAULT):
    space = build_space(problem, target_of(target), allowed)
    _, ranks = np.unique(space.points[PIPELINE], return_index=True)
    return [space.candidate(int(rank)) for rank in ranks]


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_body_is_offered_only_what_computes_it(kind, name, target):
    problem = problem_of(kind, name, target)
    configs = [candidate.config for candidate in one_of_each_pipeline(problem, target)]
    is_signed, is_unsigned = name in ("signed", "product"), name.startswith("unsigned")
    has_recipes = any("recipe" in config for config in configs)
    assert has_recipes == (target == "sm_80" and (is_signed or is_unsigned))
    rewrites_body = bool(re.search("mma_kind|use_igemm_convolution = true", " ".join(configs)))
    has_intrinsic = target == "gfx942" or name == "product"
    assert rewrites_body == (is_signed and (has_intrinsic or kind == CONV))
    assert not any(why_unsound(problem, config) for config in configs)


def test_no_zeros_pad_a_sum_that_they_would_change():
    plain, other = problem_of(GEMM, "product"), problem_of(GEMM, "exponentials")
    assert Padding.applies_to(plain) and not Padding.applies_to(other)
    steps = build_space(other, target_of("sm_80"), PLAIN).points["tile_k"]
    assert not (other.nest.volume("k") % steps).any()


@pytest.mark.parametrize("kind", [GEMM, CONV])
@pytest.mark.parametrize("target", ["sm_80", "host"])
def test_an_entry_takes_its_own_body_alone(kind, target):
    names = [name for own, name in CASES if own == kind]
    model = "\n".join(contraction(kind, *BODIES[n], name=f"f{i}") for i, n in enumerate(names))
    dispatches = inventory(saved(model), target=target).dispatches
    assert len({dispatch.problem for dispatch in dispatches}) == len(names)
    builder = KernelBuilder(Toolchain(target), Compiler(), Path.cwd())
    for dispatch in dispatches:
        config = build_space(dispatch.problem, target_of(target), BY_DEFAULT).candidate(0).config
        spec = render_spec([SpecEntry(dispatch.problem, config)])
        build = build_with_spec(builder, model, spec, "--compile-to=executable-configurations")
        assert list(build.applied) == [dispatch.sites[0].executable]


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("signed", "s8.s8"),
        ("unsigned", "u8.u8"),
        ("unsigned lhs", "u8.s8"),
        ("unsigned rhs", "s8.u8"),
    ],
)
def test_each_sign_has_its_own_instruction(name, types):
    problem = problem_of(GEMM, name)
    space = build_space(problem, target_of("sm_80"), BY_DEFAULT)
    spec = render_spec([SpecEntry(problem, space.candidate(*best_recipes(space, 1)).config)])
    builder = KernelBuilder(Toolchain("sm_80"), Compiler(), Path.cwd())
    binary = builder.compile(contraction(GEMM, *BODIES[name]), spec, ())
    assert set(re.findall(rb"mma\.sync\S+\.s32\.(\S+)\.s32", binary)) == {types.encode()}


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
@pytest.mark.parametrize(("kind", "name"), [case for case in CASES if BODIES[case[1]][1] == BYTES])
def test_a_signed_ops_fast_configs_are_unsound_for_any_other_body(kind, name, target):
    signed, other = problem_of(kind, "signed", target), problem_of(kind, name, target)
    configs = (candidate.config for candidate in one_of_each_pipeline(signed, target))
    fast = [config for config in configs if re.search("recipe|mma_kind|convolution = true", config)]
    assert {why_unsound(other, config) is None for config in fast} == {name == "signed"}
