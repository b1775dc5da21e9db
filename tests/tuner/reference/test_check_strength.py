"""The check passes what right kernels compute, and fails the mistakes that kernels make."""

import functools
from pathlib import Path

import numpy as np
import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.mlir.indexing import operand_subscripts, reduced_loops
from tests.support.programs import half_matmul, inventory, replaced, saved
from tuner.device.workload import BOUND_TYPE
from tuner.program.element_types import BUFFER_TYPES
from tuner.program.slicing import read_program
from tuner.reference import structured
from tuner.reference.fixture import FixtureWriter
from tuner.reference.interpreter import interpret
from tuner.shapes import parse_shape, shape_module

LONG = "32x24x32771"
FP8, TF32, I8_WEIGHTS = (
    "gemm:64x64x4096,f8e4m3fn,nt,out=f32",
    "gemm:64x64x4099,f32,nt",
    "gemm:64x64x4099,bf16,nt,out=f32,weights=i8",
)
SATURATING, DEQUANTISED = f"gemm:{LONG},i8,nt,out=i8", f"gemm:{LONG},i8,nt,dequant,bias,gelu"
GROUPED = "conv:2x6x6x2048,filters=8,groups=4,kernel=3x3,bf16,nhwc,bias,relu"
GEMMS = [f"gemm:{LONG},bf16,tn,bias,silu,residual", FP8, TF32, I8_WEIGHTS, SATURATING, DEQUANTISED]
CONVS = [
    GROUPED,
    "conv:2x6x6x8,filters=2048,kernel=3x3,stride=2,f16,nchw,bwd-data",
    "conv:8x66x66x8,filters=8,groups=8,kernel=3x3,bf16,nhwc,bwd-weight",
]


@functools.cache
def dispatches_of(shape):
    return inventory(shape, target="sm_89").dispatches


class Check:
    """The inputs and the tolerance that `tune` would give a shape's dispatch."""

    def __init__(self, shape, kinds=("gemm", "conv"), tf32=False):
        self.dispatch = next(found for found in dispatches_of(shape) if found.problem.kind in kinds)
        (case,) = self.dispatch.cases
        files = FixtureWriter().write(self.dispatch.ir, case, 0, Path.cwd(), tf32)
        self.bounds = np.fromfile(files[-1].expected.bounds, BUFFER_TYPES[BOUND_TYPE]).astype(float)
        *self.inputs, self.expected = (
            np.fromfile(
                file.initial or file.expected.file, BUFFER_TYPES[file.element_type]
            ).reshape(argument.shape)
            for file, argument in zip(files, case.arguments, strict=True)
        )

    @mlir.context()
    def share_failed(self, sums=None, inputs=None):
        """Of the results of a kernel that reads these inputs, or gets its sums another way."""
        module = ir.Module.parse(self.dispatch.ir)
        contents, found = read_program(module), np.empty_like(self.expected)
        buffers = [*(inputs or self.inputs), found]
        values = interpret(contents.function, buffers, {})
        if sums:
            result = contents.root.result
            given = {result: sums(contents.root, values).astype(values[result].dtype)}
            interpret(contents.function, buffers, given)
        errors = np.abs(found.astype(float) - self.expected.astype(float))
        return np.mean(~(errors.ravel() <= self.bounds))


def with_rhs(change):
    """`change` edits a copy of the rhs, and is told which of its axes are summed."""

    def sums(root, values):
        rhs, axes = values[root.operands[1]].copy(), operand_subscripts(root)[1]
        change(rhs, [i for i, axis in enumerate(axes) if axis.keys() & reduced_loops(root)])
        return structured.evaluate(root, values | {root.operands[1]: rhs})[0]

    return sums


def last_term_times(count):
    def change(rhs, summed):
        rhs[tuple(-1 if i in summed else slice(None) for i in range(rhs.ndim))] *= count

    return with_rhs(change)


@pytest.mark.slow
@pytest.mark.parametrize("shape", GEMMS + CONVS)
def test_a_long_sum_cannot_hide_a_last_term_that_is_lost_or_repeated(shape):
    check = Check(shape, tf32=True)
    assert check.share_failed(last_term_times(1)) == 0
    assert check.share_failed(last_term_times(0)) > 0.25
    assert check.share_failed(last_term_times(2)) > 0.25


def lose_first_slice(rhs, summed):
    """A tap's row or column, or an image of the batch."""
    np.moveaxis(rhs, min(summed, key=lambda axis: rhs.shape[axis]), 0)[0] = 0


def flip(rhs, summed):
    rhs[...] = np.flip(rhs, sorted(summed, key=lambda axis: rhs.shape[axis])[:2])


def repeat_a_group(rhs, summed):
    by_group = np.moveaxis(rhs, min({*range(rhs.ndim)} - {*summed}), 0)
    by_group[-1] = by_group[0]


@pytest.mark.parametrize("shape", CONVS)
def test_a_convolution_cannot_lose_a_tap_flip_its_filter_or_mistake_a_group(shape):
    check = Check(shape)
    for mistake in (lose_first_slice, flip, repeat_a_group):
        assert check.share_failed(with_rhs(mistake)) > 0.05


def test_rows_cannot_follow_another_routing():
    check = Check("gemm:2x16x8x64,bf16,nt,routed=40", kinds=["elementwise"])
    tokens, routing = check.inputs
    assert check.share_failed() == 0
    for wrong in (np.roll(routing, 1), np.arange(routing.size, dtype=np.int32), routing * 0):
        assert check.share_failed(inputs=[tokens, wrong.reshape(routing.shape)]) > 0.5


@pytest.mark.parametrize("shape", [DEQUANTISED, I8_WEIGHTS])
def test_no_scale_or_bias_can_be_taken_from_a_neighbour(shape):
    check = Check(shape)
    vectors = [i for i, operand in enumerate(check.inputs) if operand.ndim == 1]
    assert vectors
    for i in vectors:
        inputs = [*check.inputs[:i], np.roll(check.inputs[i], 1), *check.inputs[i + 1 :]]
        assert check.share_failed(inputs=inputs) > 0.25


def test_most_sums_fit_an_i8_result():
    assert np.mean(np.abs(Check(SATURATING).expected.astype(int)) < 127) > 0.5


def truncated(x, bits, leading=None):
    """To this many bits after the first one of `leading`."""
    step = np.ldexp(1.0, np.frexp(x if leading is None else leading)[1] - 1 - bits)
    return np.trunc(x / step) * step


def matrix_cores(sum_bits, factor_bits=23, splits=1):
    """They align 16 products and the sum so far to the largest, and cut off the other bits."""

    def sums(root, values):
        a, b = (
            truncated(values[operand].astype(float), factor_bits) for operand in root.operands[:2]
        )
        partial = np.zeros((splits, len(a), len(b)))
        for k in range(0, a.shape[1], 16):
            total = partial[k * splits // a.shape[1]]
            terms = np.array([total, *np.einsum("mk,nk->kmn", a[:, k : k + 16], b[:, k : k + 16])])
            total[...] = truncated(truncated(terms, sum_bits, abs(terms).max(0)).sum(0), sum_bits)
        return partial.astype(np.float32).sum(0)

    return sums


@pytest.mark.parametrize(
    ("shape", "tf32", "kernel"),
    [
        (TF32, False, matrix_cores(23)),
        (TF32, False, matrix_cores(23, splits=16)),
        (TF32, True, matrix_cores(23, factor_bits=10)),
        (FP8, False, matrix_cores(13)),
    ],
    ids=["f32 sums", "split-K", "TF32", "fp8 on Ada"],
)
def test_the_rounding_of_matrix_cores_passes(shape, tf32, kernel):
    assert Check(shape, tf32=tf32).share_failed(kernel) == 0


def test_tf32_fails_unless_it_is_allowed():
    assert Check(TF32).share_failed(matrix_cores(23, factor_bits=10)) > 0.25


def test_a_rounding_that_an_epilogue_magnifies_is_no_false_alarm():
    """As in a batch norm: a sum is rounded to f16 beside a large mean, which is then taken off."""
    square, half = "tensor<64x64xf32>", "tensor<64x64xf16>"
    epilogue = f"""%mean = arith.constant dense<100.0> : {square}
  %large = arith.addf %p, %mean : {square}
  %narrow = arith.truncf %large : {square} to {half}
  %wide = arith.extf %narrow : {half} to {square}
  %r0 = arith.subf %wide, %mean : {square}"""
    check = Check(saved(half_matmul(epilogue).replace("64x64", "512x512"), "cancelling.mlir"))

    def barely_larger(root, values):
        return values[root.result] * (1 + 2e-5)

    assert check.share_failed(barely_larger) == 0
    assert check.share_failed(lambda root, values: values[root.result] / 2) > 0.25
    check.bounds = np.full_like(check.bounds, 0.03)  # half a step of f16 at 100
    assert check.share_failed(barely_larger) > 0


@pytest.mark.slow
def test_an_attention_with_large_scores_may_round_its_scaled_queries():
    """Whisper gives the op a scale of 1. A larger one shows the same on far fewer elements."""
    program = shape_module(parse_shape("attention:2x1500x1500x64,f16"))
    check = Check(saved(replaced(program, "1.250000e-01", "4.0"), "peaked.mlir"), ["attention"])
    query, key, value = (operand.astype(np.float32) for operand in check.inputs)

    def as_iree(keys):
        def attend(*_):
            scaled = (query * 4 * np.log2(np.e)).astype(np.float16).astype(np.float32)
            scores = scaled @ key[:, keys].mT
            weights = np.exp2(scores - scores.max(-1, keepdims=True))
            return weights.astype(np.float16) @ value[:, keys] / weights.sum(-1, keepdims=True)

        return attend

    assert check.share_failed(as_iree(slice(None))) == 0
    assert check.share_failed(as_iree(slice(-64))) > 0.02  # without the last tile of keys


def test_dequantised_weights_need_not_be_rounded():
    check = Check(I8_WEIGHTS)
    scales, weights, lhs = (operand.astype(float) for operand in check.inputs)
    assert check.share_failed(lambda *_: lhs @ weights.T * scales) == 0
