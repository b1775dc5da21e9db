"""A recipe that was tuned on one model meets another, whose tensors lie otherwise in memory."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes
from candidates.spec.library.merging import merge
from candidates.spec.soundness import why_it_may_fault
from candidates.spec.writer import SpecEntry, render_spec
from tests.candidates.problem.test_bodies import on_cpu
from tests.support.programs import (
    BY_DEFAULT,
    PLAIN,
    inventory,
    matmul_after,
    ranks_with,
    saved,
    target_of,
)
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.failures import Failure
from tuner.program.slicing import read_program
from tuner.reference.interpreter import interpret

TARGET = "sm_80"
SQUARE = "tensor<64x64xf16>"
WHOLE = (64, 0, 1)


def gemm(lhs=WHOLE, result=WHOLE, residual=WHOLE, before="", after="", name="main"):
    """Each operand is 64 columns of a buffer: its width, the first column, and the step."""
    (a, a_part), (r, r_part), (c, c_part) = (
        (f"tensor<64x{width}xf16>", f"[0, {first}] [64, 64] [1, {step}]")
        for width, first, step in (lhs, result, residual)
    )
    sums = "tensor<64x64xf32>"
    return f"""func.func @{name}(%lhs: {a}, %b: {SQUARE}, %more: {c}, %into: {r}) -> {r} {{
  %out = flow.dispatch.workgroups(%lhs, %b, %more, %into) : ({a}, {SQUARE}, {c}, {r}) -> %into =
      (%x: {bound(a)}, %y: {bound(SQUARE)}, %z: {bound(c)}, %w: {bound(r, "readwrite")}) {{
    %l = {load("%x", a, a_part)}
    %rhs = {load("%y", SQUARE, "[0, 0] [64, 64] [1, 1]")}
    %c = {load("%z", c, c_part)}
    {before}
    %zero = arith.constant 0.0 : f32
    %e = tensor.empty() : {sums}
    %init = linalg.fill ins(%zero : f32) outs(%e : {sums}) -> {sums}
    %p = linalg.matmul ins({"%a" if before else "%l"}, %rhs : {SQUARE}, {SQUARE})
        outs(%init : {sums}) -> {sums}
    %h = tensor.empty() : {SQUARE}
    %s = linalg.generic {{indexing_maps = [{", ".join(["affine_map<(m, n) -> (m, n)>"] * 3)}],
        iterator_types = ["parallel", "parallel"]}}
        ins(%p, %c : {sums}, {SQUARE}) outs(%h : {SQUARE}) {{
    ^bb0(%sum: f32, %other: f16, %unused: f16):
      %narrow = arith.truncf %sum : f32 to f16
      %total = arith.addf %narrow, %other : f16
      linalg.yield %total : f16
    }} -> {SQUARE}
    iree_tensor_ext.dispatch.tensor.store %s, %w, {numbers(r_part)}
        : {SQUARE} -> {bound(r, "readwrite")}
    flow.return
  }} count() -> (index, index, index) {{
    %n:3 = iree_tensor_ext.dispatch.workgroup_count_from_slice()
    flow.return %n#0, %n#1, %n#2 : index, index, index
  }}
  return %out : {r}
}}"""


def bound(tensor, access="readonly"):
    return f"!iree_tensor_ext.dispatch.tensor<{access}:{tensor}>"


def numbers(part):
    return "offsets = {}, sizes = {}, strides = {}".format(*re.findall(r"\[.*?\]", part))


def load(name, tensor, part):
    source = f"{name}, {numbers(part)} : {bound(tensor)}"
    return f"iree_tensor_ext.dispatch.tensor.load {source} -> {SQUARE}"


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


@functools.cache
def problem_of(model):
    return inventory(saved(model), target=TARGET).dispatches[0].problem


@functools.cache
def entry_for(model):
    space = build_space(problem_of(model), target_of(TARGET), BY_DEFAULT)
    warps = {"subgroups_m": 2, "subgroups_n": 1, "subgroups_k": 1}
    rank = ranks_with(space, pipeline="Recipe", tile_m=32, tile_n=32, **warps)[0]
    return SpecEntry(problem_of(model), space.candidate(int(rank)).config)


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


def online_attention(start=0.0, maximum=-3.40282347e38, total=0.0, gives_maxima=False):
    x, sums, row = "tensor<4x64x64xf16>", "tensor<4x64x64xf32>", "tensor<4x64xf32>"
    operands = ["b, m, h", "b, k, h", "b, k, n", "", "b, m, n", "b, m", "b, m"]
    maps = ", ".join(f"affine_map<(b, m, n, h, k) -> ({each})>" for each in operands)
    each = ", ".join(f"affine_map<(b, m, n) -> ({axes})>" for axes in ["b, m", *["b, m, n"] * 2])
    results = f"{x}, {row}" if gives_maxima else x
    fills = "".join(
        f"""%{name}_value = arith.constant {value:.8e} : f32
  %{name}_empty = tensor.empty() : {kind}
  %{name} = linalg.fill ins(%{name}_value : f32) outs(%{name}_empty : {kind}) -> {kind}
  """
        for name, value, kind in (
            ("start", start, sums),
            ("max", maximum, row),
            ("sum", total, row),
        )
    )
    return f"""func.func @main(%q: {x}, %k: {x}, %v: {x}) -> ({results}) {{
  {fills}%scale = arith.constant 0.125 : f32
  %r:3 = iree_linalg_ext.online_attention <{{indexing_maps = [{maps}]}}>
      ins(%q, %k, %v, %scale : {x}, {x}, {x}, f32)
      outs(%start, %max, %sum : {sums}, {row}, {row}) {{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }} -> {sums}, {row}, {row}
  %empty = tensor.empty() : {x}
  %o = linalg.generic {{indexing_maps = [{each}],
      iterator_types = ["parallel", "parallel", "parallel"]}}
      ins(%r#2, %r#0 : {row}, {sums}) outs(%empty : {x}) {{
  ^bb0(%total: f32, %mixed: f32, %unused: f16):
    %mean = arith.divf %mixed, %total : f32
    %narrow = arith.truncf %mean : f32 to f16
    linalg.yield %narrow : f16
  }} -> {x}
  return %o{", %r#1" * gives_maxima} : {results}
}}"""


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


def test_the_reference_goes_on_from_an_attentions_starting_values():
    program = online_attention(start=2.0, maximum=1.0, total=3.0)
    inputs = np.random.default_rng(0).uniform(-1, 1, (4, 4, 64, 64)).astype(np.float16)
    expected = on_cpu(program, inputs[:3])
    (dispatch,) = inventory(saved(program), target=TARGET).dispatches
    with mlir.context():
        module = ir.Module.parse(dispatch.ir)
        interpret(read_program(module).function, list(inputs), {})
    np.testing.assert_allclose(inputs[3], expected, atol=2e-3)


@pytest.mark.parametrize(("later", "count"), [("whole", 1), ("every other column", 2)])
def test_a_merge_keeps_a_plain_entry_for_inputs_that_a_recipe_leaves(later, count):
    problem = problem_of(INPUTS[later])
    plain = build_space(problem, target_of(TARGET), PLAIN).candidate(0).config
    specs = render_spec([entry_for(gemm())]), render_spec([SpecEntry(problem, plain)])
    assert len(merge(specs, "").kept) == count
