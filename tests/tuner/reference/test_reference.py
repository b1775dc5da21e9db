import math
import tracemalloc

import numpy as np
import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from tests.support.programs import (
    dispatch_of,
    function,
    inventory,
    matmul,
    replaced,
    saved,
    with_epilogue,
)
from tuner.compiler.harness import build_harness
from tuner.failures import Cause
from tuner.program.element_types import BUFFER_TYPES
from tuner.program.signature import sizer_for
from tuner.program.slicing import read_program
from tuner.reference.fixture import FixtureWriter, reference_bytes
from tuner.reference.interpreter import interpret
from tuner.reference.tolerance import epsilon, relative_tolerance


def run_reference(shape):
    dispatch, rng = dispatch_of(shape), np.random.default_rng(0)
    buffers = [
        rng.uniform(-3, 3, argument.shape).astype(BUFFER_TYPES[argument.element_type])
        for argument in dispatch.cases[0].arguments
    ]
    with mlir.context():
        module = ir.Module.parse(dispatch.ir)
        interpret(read_program(module).function, buffers, {})
    return [buffer.astype(np.float64) for buffer in buffers]


@pytest.mark.parametrize(
    ("layout", "formula"),
    [("nn", "bmk,bkn"), ("nt", "bmk,bnk"), ("tn", "bkm,bkn"), ("tt", "bkm,bnk")],
)
def test_gemm_matches_its_formula(layout, formula):
    a, b, result = run_reference(f"gemm:2x5x6x7,i8,{layout}")
    assert (result == np.einsum(f"{formula}->bmn", a, b)).all()


@pytest.mark.parametrize(
    ("name", "activation"),
    [
        ("relu", lambda x: np.maximum(x, 0)),
        ("silu", lambda x: x / (1 + np.exp(-x))),
        ("gelu", lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))),
    ],
)
def test_epilogues_apply_in_the_order_written(name, activation):
    a, b, bias, residual, result = run_reference(f"gemm:5x6x7,f32,nn,bias,{name},residual")
    np.testing.assert_allclose(result, activation(a @ b + bias) + residual, atol=1e-4)


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_convolution_matches_its_definition(layout):
    shape = f"conv:2x9x8x3,filters=4,kernel=3x2,stride=2x1,dilation=1x2,f32,{layout}"
    image, weights, result = run_reference(shape)
    if layout == "nchw":
        image, result = image.transpose(0, 2, 3, 1), result.transpose(0, 2, 3, 1)
        weights = weights.transpose(2, 3, 1, 0)
    for n, y, x, f in np.ndindex(result.shape):
        window = image[n, 2 * y : 2 * y + 3, x : x + 3 : 2]
        assert result[n, y, x, f] == pytest.approx(np.sum(window * weights[..., f]), abs=1e-4)


def test_inputs_follow_the_seed(tmp_path):
    def first_input(seed):
        dispatch = dispatch_of("gemm:5x6x7")
        buffers = FixtureWriter().write(dispatch.ir, dispatch.cases[0], seed, tmp_path)
        return buffers[0].initial.read_bytes()

    assert first_input(1) == first_input(1) != first_input(2)


def test_a_long_epilogue_stays_within_the_memory_that_is_set_aside(tmp_path):
    dispatch = dispatch_of("gemm:512x512x8,f16,bias,gelu,silu,residual")
    (case,) = dispatch.cases
    tracemalloc.start()
    try:
        assert FixtureWriter().write(dispatch.ir, case, 0, tmp_path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < reference_bytes(case.arguments)


def comparisons(op, predicates, lhs, rhs, operand_type):
    """Adds a different weight to the result for each predicate that holds."""
    lines = ["%s0 = arith.mulf %x, %y : f32"]
    for i, predicate in enumerate(predicates.split()):
        lines += [
            f"%c{i} = {op} {predicate}, {lhs}, {rhs} : {operand_type}",
            f"%w{i} = arith.constant {i + 1}.0 : f32",
            f"%t{i} = arith.addf %s{i}, %w{i} : f32",
            f"%s{i + 1} = arith.select %c{i}, %t{i}, %s{i} : f32",
        ]
    return "\n".join([*lines, f"%r = arith.negf %s{i + 1} : f32"])


INDICES = """%i = linalg.index 0 : index
%j = linalg.index 1 : index
%half = arith.constant 16 : i32
%row = arith.index_cast %i : index to i32
%p1 = arith.subi %row, %half : i32
%q1 = arith.index_cast %j : index to i32
%pf = arith.sitofp %p1 : i32 to f32
%qf = arith.uitofp %q1 : i32 to f32
%root = math.sqrt %pf : f32
"""
ACCUMULATING = function(
    "main",
    {"a": "8x4xf32", "b": "4x8xf32", "c": "8x8xf32"},
    matmul("r", "a", "b", 8, 8, 4, init="c"),
    "r",
    "8x8xf32",
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        ACCUMULATING,
        function(
            "main",
            {"a": "8x64xf16", "b": "64x8xf16"},
            matmul("r", "a", "b", 8, 8, 64, element="f16"),
            "r",
            "8x8xf16",
        ),
        with_epilogue("%s = math.rsqrt %y : f32\n%r = arith.mulf %x, %s : f32"),
        with_epilogue("%s = math.tanh %x : f32\n%r = arith.minimumf %s, %y : f32"),
        with_epilogue(
            INDICES
            + comparisons(
                "arith.cmpi", "eq ne slt sle sgt sge ult ule ugt uge", "%p1", "%q1", "i32"
            )
        ),
        with_epilogue(
            INDICES
            + comparisons(
                "arith.cmpf",
                "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno",
                "%root",
                "%qf",
                "f32",
            )
        ),
    ],
    ids=["accumulating", "f16-sum", "needs-positive", "tanh", "cmpi", "cmpf"],
)
def test_the_reference_agrees_with_iree(model, open_measurer):
    plan, measurer = open_measurer(saved(model))
    (dispatch,) = plan.inventory.dispatches
    with measurer.prepare(dispatch, plan.checks) as benchmark:
        assert benchmark.default_us > 0


@pytest.mark.parametrize(
    "epilogue",
    [
        "%s = math.log %x : f32\n%r = arith.addf %s, %y : f32",
        "%c0 = arith.constant 1.0e-20 : f32\n%r = math.fma %x, %c0, %y : f32",
        "%c0 = arith.constant 1.0e9 : f32\n%s = arith.maximumf %x, %c0 : f32\n"
        "%r = arith.addf %s, %y : f32",
    ],
    ids=["undefined", "drowned", "clamped"],
)
def test_a_check_that_could_not_fail_is_refused(epilogue, open_measurer):
    plan, measurer = open_measurer(saved(with_epilogue(epilogue)))
    with (
        pytest.raises(UntunableError, match="no random inputs"),
        measurer.prepare(plan.inventory.dispatches[0], plan.checks),
    ):
        pass


SCALED = "%big = arith.constant 1.0e6 : f32\n%scaled = math.fma %x, %big, %y : f32\n"
SHIFTED = """%whole = arith.fptosi %scaled : f32 to i32
%column = linalg.index 1 : index
%by = arith.index_cast %column : index to i32
%i = {} %whole, %by : i32
%r = arith.sitofp %i : i32 to f32"""


@pytest.mark.parametrize(
    "ops",
    [
        "%i = arith.fptosi %scaled : f32 to i8\n%r = arith.sitofp %i : i8 to f32",
        "%i = arith.fptoui %scaled : f32 to i32\n%r = arith.uitofp %i : i32 to f32",
        SHIFTED.format("arith.shli"),
        SHIFTED.format("arith.shrsi"),
    ],
    ids=["fptosi", "fptoui", "shli", "shrsi"],
)
def test_no_kernel_is_held_to_a_result_that_mlir_leaves_undefined(ops, tmp_path):
    (dispatch,) = inventory(saved(with_epilogue(SCALED + ops))).dispatches
    assert FixtureWriter().write(dispatch.ir, dispatch.cases[0], 0, tmp_path) is None


@pytest.mark.parametrize(("sign", "low", "high"), [("s", -128, 127), ("u", 0, 255)])
def test_a_clamped_conversion_may_use_its_whole_range(sign, low, high, tmp_path):
    ops = f"""%low = arith.constant {low - 0.5} : f32
      %high = arith.constant {high + 0.5} : f32
      %raised = arith.maximumf %scaled, %low : f32
      %clamped = arith.minimumf %raised, %high : f32
      %i = arith.fpto{sign}i %clamped : f32 to i8
      %real = arith.{sign}itofp %i : i8 to f32
      %r = arith.mulf %real, %x : f32"""
    (dispatch,) = inventory(saved(with_epilogue(SCALED + ops))).dispatches
    assert FixtureWriter().write(dispatch.ir, dispatch.cases[0], 0, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "zero_point"), [(1e-4, 20.0), (5e-4, 0.0), (1.5e-3, 0.0), (4e-3, 5.0), (0.01, -3.0)]
)
def test_a_quantiser_cannot_hide_a_kernel_that_ignores_its_inputs(scale, zero_point, open_measurer):
    body = f"""
  %zero = arith.constant 0 : i32
  %sums = tensor.empty() : tensor<32x48xi32>
  %init = linalg.fill ins(%zero : i32) outs(%sums : tensor<32x48xi32>) -> tensor<32x48xi32>
  %p = linalg.matmul ins(%a, %b : tensor<32x128xi8>, tensor<128x48xi8>)
      outs(%init : tensor<32x48xi32>) -> tensor<32x48xi32>
  %scale = arith.constant dense<{scale:f}> : tensor<32x48xf32>
  %offset = arith.constant dense<{zero_point + 0.5}> : tensor<32x48xf32>
  %real = arith.sitofp %p : tensor<32x48xi32> to tensor<32x48xf32>
  %scaled = math.fma %real, %scale, %offset : tensor<32x48xf32>
  %r = arith.fptosi %scaled : tensor<32x48xf32> to tensor<32x48xi8>"""
    model = function("main", {"a": "32x128xi8", "b": "128x48xi8"}, body, "r", "32x48xi8")
    plan, measurer = open_measurer(saved(model))
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        blind = inventory(saved(replaced(model, f"{scale:f}", "1.0e-12"))).dispatches[0]
        harness = build_harness(blind.ir, plan.toolchain, measurer.builder.kernels.compiler)
        result = measurer.runner.workers[0].measure(
            benchmark.sizes[0].workload, measurer.builder.build(harness, None).binary, 60
        )
    assert result.cause is Cause.WRONG_RESULT


def test_a_sum_too_coarse_to_check_is_skipped():
    body = matmul("r", "a", "b", 8, 8, 8192, element="bf16")
    model = function("main", {"a": "8x8192xbf16", "b": "8192x8xbf16"}, body, "r", "8x8xbf16")
    assert "too coarsely" in inventory(saved(model)).skipped[0].reason


@pytest.mark.parametrize("narrow", ["f16", "bf16"])
def test_the_tolerance_covers_an_epilogue_that_rounds_at_every_step(narrow):
    wide, tensor = "tensor<1024x1024xf32>", f"tensor<1024x1024x{narrow}>"
    body = f"""{matmul("p", "a", "b", 1024, 1024, 8)}
  %one = arith.constant dense<1.0> : {tensor}
  %x = arith.truncf %p : {wide} to {tensor}
  %minus = arith.negf %x : {tensor}
  %power = math.exp %minus : {tensor}
  %sum = arith.addf %power, %one : {tensor}
  %sigmoid = arith.divf %one, %sum : {tensor}
  %silu = arith.mulf %sigmoid, %x : {tensor}
  %r = arith.mulf %silu, %up : {tensor}"""
    arguments = {"a": "1024x8xf32", "b": "8x1024xf32", "up": f"1024x1024x{narrow}"}
    model = function("main", arguments, body, "r", f"1024x1024x{narrow}")
    (dispatch,), rng = inventory(saved(model)).dispatches, np.random.default_rng(0)
    buffers = [
        rng.uniform(-1, 1, argument.shape).astype(BUFFER_TYPES[argument.element_type])
        for argument in dispatch.cases[0].arguments
    ]
    with mlir.context():
        module = ir.Module.parse(dispatch.ir)
        contents = read_program(module)
        tolerance = relative_tolerance(contents.function, sizer_for(contents.function, ()))
        sums = interpret(contents.function, buffers, {})[contents.root.result]
        expected = buffers[-1].astype(float)
        nudged = sums * np.float32(1 + epsilon(narrow) / 4)  # some now round the other way
        interpret(contents.function, buffers, {contents.root.result: nudged})
    errors = np.abs(buffers[-1].astype(float) - expected) / (np.abs(expected) + expected.std())
    assert 2 * epsilon(narrow) < errors.max() < tolerance
