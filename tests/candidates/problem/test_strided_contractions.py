"""A strided 1x1 convolution reaches its dispatch as a product that IREE calls a reduction.

On NVIDIA its default is wrong beyond 256 channels, so it must be checked as its model has it.
"""

import functools
import json
import re
from pathlib import Path

import pytest
from hypothesis import given

from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.layouts import shortcut
from tests.support.main_loops import (
    SEEDS,
    assert_a_drawn_workgroup_is_right,
    examples,
)
from tests.support.programs import BY_DEFAULT, UNKNOWN, inventory, target_of
from tuner.compiler.applied_configs import build_with_spec
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.tuning.fallbacks import fallbacks

pytestmark = pytest.mark.slow


@functools.cache
def product_of(model, target="sm_80"):
    return next(
        dispatch
        for dispatch in inventory(model, target=target).dispatches
        if dispatch.kind == "gemm"
    )


def space_of(model, target="sm_80"):
    return build_space(product_of(model, target).problem, target_of(target), BY_DEFAULT)


@pytest.mark.parametrize("batch", [2, UNKNOWN])
@pytest.mark.parametrize("target", ["sm_80", "gfx942", "host"])
def test_it_is_a_gemm_whose_every_pipeline_applies_in_its_model(target, batch):
    model = shortcut(batch)
    dispatch = product_of(model, target)
    assert "reduction" in dispatch.name and dispatch.problem.strided_form
    harness = build_harness(dispatch.ir, Toolchain(target), Compiler())
    assert re.search(r"d\d \* 2", harness)  # as in the model
    builder = KernelBuilder(Toolchain(target), Compiler(), Path.cwd())
    first = {}
    for fallback in fallbacks(space_of(model, target)):
        first.setdefault(fallback.knobs.get("pipeline"), fallback.config)
    assert ("Recipe" in first) == (target == "sm_80")
    for config in first.values():
        build = build_with_spec(
            builder, Path(model), render_spec([SpecEntry(dispatch.problem, config)])
        )
        assert build.applied == {dispatch.sites[0].executable: config}


def test_its_entry_takes_no_other_steps_or_image():
    own, builder = shortcut(), KernelBuilder(Toolchain("sm_80"), Compiler(), Path.cwd())
    config = space_of(own).candidate(0).config
    spec = render_spec([SpecEntry(product_of(own).problem, config)])
    for other in shortcut(size=15), shortcut(size=24, stride=3):
        assert product_of(other).problem != product_of(own).problem
        assert build_with_spec(builder, Path(other), spec).applied == {}


@pytest.mark.parametrize(("size", "stride"), [(16, 2), (14, 2), (13, 3)])
@examples(2)
@given(seed=SEEDS)
def test_its_recipes_are_right(size, stride, seed):
    model = shortcut(size=size, stride=stride)
    assert_a_drawn_workgroup_is_right(seed, model, product_of(model).problem)


def test_it_tunes_on_the_cpu(invoke):
    done = invoke("tune", shortcut(), "--device=local-sync", "--trials=2", "--json")
    (result,) = (
        dispatch for dispatch in json.loads(done.stdout)["dispatches"] if dispatch["kind"] == "gemm"
    )
    assert (result["trials"], result["failures"]) == (2, {})
