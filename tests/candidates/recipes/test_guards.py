"""A recipe that was tuned on one model meets another, whose tensors lie otherwise in memory."""

import re
from pathlib import Path

import pytest

from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes
from candidates.spec.library.merging import merge
from candidates.spec.soundness import why_it_may_fault
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.layouts import (
    SQUARE,
    TARGET,
    WHOLE,
    entry_for,
    gemm,
    online_attention,
    problem_of,
)
from tests.support.programs import (
    BY_DEFAULT,
    PLAIN,
    matmul_after,
    target_of,
)
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.failures import Failure

pytestmark = pytest.mark.slow


def convolution(width):
    """With a stride of 2, an image of 17 or of 18 columns gives 8."""
    image, filters, out = f"2x17x{width}x32xf16", "3x3x32x32xf16", "tensor<2x8x8x32xf32>"
    return f"""func.func @main(%x: tensor<{image}>, %w: tensor<{filters}>) -> {out} {{
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : {out}
  %init = linalg.fill ins(%zero : f32) outs(%e : {out}) -> {out}
  %y = linalg.conv_2d_nhwc_hwcf {{strides = dense<2> : tensor<2xi64>}}
      ins(%x, %w : tensor<{image}>, tensor<{filters}>) outs(%init : {out}) -> {out}
  return %y : {out}
}}"""


def ptx(model, tuned_on):
    builder = KernelBuilder(Toolchain(TARGET), Compiler(), Path.cwd())
    binary = builder.compile(model, render_spec([entry_for(tuned_on)]), ())
    return binary if isinstance(binary, Failure) else binary.decode(errors="replace")


def applies(model, tuned_on):
    return "cp.async" in ptx(model, tuned_on)


def has_wide_stores(text):
    return bool(re.search(r"st\.global\.(v4\.b32|v2\.b64)", text))


def has_wide_loads(text):
    return bool(re.search(r"ld\.global(\.nc)?\.(v4\.b32|v2\.b64)", text))


NEGATED = f"""%n = tensor.empty() : {SQUARE}
    %a = linalg.generic {{indexing_maps = [{", ".join(["affine_map<(m, n) -> (m, n)>"] * 2)}],
        iterator_types = ["parallel", "parallel"]}} ins(%l : {SQUARE}) outs(%n : {SQUARE}) {{
    ^bb0(%in: f16, %unused: f16):
      %minus = arith.negf %in : f16
      linalg.yield %minus : f16
    }} -> {SQUARE}"""
INPUTS = {
    "whole": gemm(),
    "without the ends of rows": gemm(lhs=(72, 0, 1)),
    "of longer rows": gemm(lhs=(80, 0, 1)),
    "every other column": gemm(lhs=(128, 0, 2)),
    "from an odd column": gemm(lhs=(72, 3, 1)),
    "computed": gemm(before=NEGATED),
}


@pytest.mark.parametrize("met", INPUTS)
@pytest.mark.parametrize("own", ["whole", "without the ends of rows"])
def test_an_entry_matches_only_inputs_that_lie_as_its_own_do(own, met):
    assert problem_of(INPUTS[own]) == problem_of(INPUTS[met])
    assert applies(INPUTS[met], tuned_on=INPUTS[own]) == (own == met)
    may_fault = why_it_may_fault(problem_of(INPUTS[met]), entry_for(INPUTS[own]).config)
    assert (may_fault is None) == (own == met)


def test_an_entry_does_not_match_a_wider_image_with_the_same_windows():
    own, wider = convolution(17), convolution(18)
    assert applies(own, tuned_on=own)
    assert problem_of(own) == problem_of(wider) and not applies(wider, tuned_on=own)


@pytest.mark.parametrize("operand", ["result", "residual"])
@pytest.mark.parametrize("part", [(72, 1, 1), (66, 0, 1)])
def test_an_epilogue_copes_with_misaligned_rows(operand, part):
    model = gemm(**{operand: part})
    is_wide = has_wide_stores if operand == "result" else has_wide_loads
    assert is_wide(ptx(gemm(), tuned_on=gemm()))
    for tuned_on in (gemm(), model, gemm(**{operand: (72, 8, 1)})):
        text = ptx(model, tuned_on)
        assert "cp.async" in text and not is_wide(text)
    assert "aligned" in why_it_may_fault(problem_of(model), entry_for(gemm()).config)


def test_aligned_rows_stay_wide_for_every_dispatch_of_a_group():
    parts = [WHOLE, (72, 8, 1), (128, 64, 1)]
    model = "\n".join(gemm(result=part, name=f"f{i}") for i, part in enumerate(parts))
    for part in parts:
        assert has_wide_stores(ptx(gemm(result=part), tuned_on=model))
    spec = render_spec([entry_for(model)])
    assert spec.count("iree_tune.aligned") == 2  # where it is set, and where it is read


@pytest.mark.parametrize("head", [1, 2, 4])
def test_a_buffer_at_a_misaligned_offset_fails_the_compile(head):
    model = matmul_after(head)
    outcome = ptx(model, tuned_on=model)
    assert "cp.async" in outcome if head == 4 else "aligned to 16 bytes" in outcome.detail


@pytest.mark.parametrize(
    "change",
    [{}, {"start": 2.0}, {"maximum": 0.0}, {"total": 1.0}, {"gives_maxima": True}],
    ids=str,
)
def test_an_attentions_entry_takes_only_a_plain_softmax(change):
    problem, other = problem_of(online_attention()), online_attention(**change)
    space = build_space(problem, target_of(TARGET), BY_DEFAULT)
    entry = SpecEntry(problem, space.candidate(*best_recipes(space, 1)).config)
    fused = Toolchain.create(TARGET, ["--iree-dispatch-creation-enable-aggressive-fusion"])
    binary = KernelBuilder(fused, Compiler(), Path.cwd()).compile(other, render_spec([entry]), ())
    assert (b"cp.async" in binary) == (not change)
    if "gives_maxima" not in change:
        assert problem_of(other).is_plain == (not change)


@pytest.mark.parametrize(("later", "count"), [("whole", 1), ("every other column", 2)])
def test_a_merge_keeps_a_plain_entry_for_inputs_that_a_recipe_leaves(later, count):
    problem = problem_of(INPUTS[later])
    plain = build_space(problem, target_of(TARGET), PLAIN).candidate(0).config
    specs = render_spec([entry_for(gemm())]), render_spec([SpecEntry(problem, plain)])
    assert len(merge(specs, "").kept) == count
