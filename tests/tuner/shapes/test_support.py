"""What IREE cannot compile for a target is said in a sentence, and only that."""

import re

import pytest

from tests.support.programs import (
    PLAIN,
    build,
    dispatch_of,
    inventory,
    ranks_by_form,
    space_of,
    target_of,
)
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import Kernel
from tuner.compiler.toolchain import Toolchain
from tuner.failures import Failure
from tuner.shapes import for_target, parse_shape, shape_module, why_unsupported

DEPTHWISE_FP8 = "conv:2x6x6x8,filters=8,kernel=3x3,groups=8,f8"


def compiles_by_default(shape, target):
    return not isinstance(Compiler().run(shape_module(shape), Toolchain(target).flags), Failure)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "target", "reason"),
    [
        ("gemm:32x32x32,f8", "sm_80", "use --target sm_89"),
        ("gemm:32x32x32,f8", "gfx1100", "no matrix instruction for 8-bit floats"),
        ("gemm:32x32x32,f8e4m3fn", "gfx942", "its own 8-bit floats are f8e4m3fnuz and"),
        ("attention:1x32x32x32,f8", "sm_89", "attention in 8-bit floats for NVIDIA"),
    ],
)
def test_a_shape_that_is_refused_does_not_compile(text, target, reason):
    shape = for_target(parse_shape(text), target_of(target))
    assert reason in why_unsupported(shape, target_of(target))
    assert not compiles_by_default(shape, target)


def test_an_attention_is_refused_for_the_cpu_without_a_compile():
    assert "only on GPUs" in why_unsupported(parse_shape("attention:1x8x8x8"), target_of("host"))


@pytest.mark.slow
def test_fp8_without_a_matrix_product_is_tuned_only_on_amd():
    (skipped,) = inventory(DEPTHWISE_FP8, target="sm_89").skipped
    assert re.search("on sm_89.* only for matrix cores", skipped.reason)
    assert not compiles_by_default(parse_shape(skipped.name), "sm_89")
    config = space_of(DEPTHWISE_FP8, "gfx942").candidate(0).config
    assert isinstance(build(DEPTHWISE_FP8, "gfx942", config), Kernel)


def test_a_skinny_fp8_product_on_nvidia_has_no_scalar_points():
    assert [*ranks_by_form(space_of("gemm:1x64x512,f8", "sm_89", PLAIN))] == [("TileAndFuse",)]


@pytest.mark.slow
def test_attention_in_fp8_has_candidates_on_amd_and_a_check_that_irees_result_passes(open_measurer):
    shape = "attention:2x32x256x32,f8"
    config = space_of(shape, "gfx942").candidate(0).config
    assert isinstance(build(shape, "gfx942", config), Kernel)
    plan, measurer = open_measurer("gemm:8x8x8")  # the CPU tunes no attention, but can run one
    with measurer.prepare(dispatch_of(shape, "gfx942"), plan.checks) as benchmark:
        assert isinstance(benchmark.default, Kernel)
