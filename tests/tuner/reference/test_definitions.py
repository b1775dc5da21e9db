import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from iree import runtime
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.support.programs import target_of
from tests.support.shape_strategies import attentions, convs, gemms
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.errors import DispatchError
from tuner.reference.definitions import definition
from tuner.reference.reduced_shape import disagreement, draw_arguments, mismatch, reduced_shape
from tuner.shapes import for_target, parse_shape, program, shape_module


def drawn(shape):
    return draw_arguments(shape, np.random.default_rng(0))


def onnx_result(op, inputs, **attributes):
    named = {f"x{i}": operand for i, operand in enumerate(inputs)}
    node = helper.make_node(op, list(named), ["y"], **attributes)
    return ReferenceEvaluator(node).run(None, named)[0]


def ungrouped(array, operand):
    """With the groups merged into the channels that they lie outside of, as frameworks have it."""
    at = operand.axes.index("g")
    return array.reshape(*array.shape[:at], -1, *array.shape[at + 2 :])


@pytest.mark.parametrize(
    ("layouts", "image_order", "filter_order"),
    [
        ("nchw", (0, 1, 2, 3), (0, 1, 2, 3)),
        ("nhwc", (0, 3, 1, 2), (3, 2, 0, 1)),
        ("nhwc,fhwc", (0, 3, 1, 2), (0, 3, 1, 2)),
    ],
)
def test_a_convolution_is_what_onnx_says(layouts, image_order, filter_order):
    window = "kernel=3x2,pad=2x0,pad-end=1,stride=2x1,dilation=1x3"
    shape = parse_shape(f"conv:2x9x8x4,filters=6,groups=2,{window},f32,{layouts}")
    arguments = drawn(shape)
    image, weights = map(ungrouped, arguments, shape.arguments.values())
    inputs = image.transpose(image_order), weights.transpose(filter_order)
    expected = onnx_result(
        "Conv", inputs, group=2, pads=[2, 0, 1, 1], strides=[2, 1], dilations=[1, 3]
    )
    found = ungrouped(definition(shape, arguments), shape.result).transpose(image_order)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_gradient_of_the_data_is_onnxs_transposed_convolution():
    shape = parse_shape("conv:2x9x7x3,filters=4,kernel=3x2,pad=1x0,stride=2x1,f32,nchw,bwd-data")
    arguments = drawn(shape)
    expected = onnx_result("ConvTranspose", arguments, pads=[1, 0, 1, 0], strides=[2, 1])
    np.testing.assert_allclose(definition(shape, arguments), expected, atol=1e-5)


@given(convs())
@settings(max_examples=40)
def test_the_backward_passes_are_the_adjoints_of_the_forward_one(any_conv):
    ignored = {"f16", "i8", "bias", "relu", "bwd-data", "bwd-weight"}
    text = ",".join(word for word in str(any_conv).split(",") if word not in ignored)
    forward, to_data, to_weights = (
        parse_shape(f"{text},i8,{direction}") for direction in ("fwd", "bwd-data", "bwd-weight")
    )
    x, w = drawn(forward)
    y = np.random.default_rng(1).integers(-9, 9, forward.result.sizes, np.int8)
    total = np.vdot(definition(forward, [x, w]), y)
    assert np.vdot(definition(to_data, [y, w]), x) == total
    assert np.vdot(definition(to_weights, [x, y]), w) == total


@pytest.mark.parametrize(("mask", "is_causal"), [("unmasked", 0), ("causal", 1), ("masked", 0)])
def test_attention_is_what_onnx_says(mask, is_causal):
    shape = parse_shape(f"attention:6x5x7x4,f32,{mask},group=3")
    query, key, value, *added = arguments = drawn(shape)
    inputs = query.reshape(1, 6, 5, 4), key[None], value[None], *added
    expected = onnx_result("Attention", inputs, is_causal=is_causal)
    np.testing.assert_allclose(definition(shape, arguments).ravel(), expected.ravel(), atol=1e-5)


def test_a_fused_gemm_is_its_formula():
    shape = parse_shape("gemm:2x3x4x5,f32,nt,bias,gated-silu,weights=i8,routed=7,chain=6")
    tokens, w, routing, scales, v, bias, chained = arguments = drawn(shape)
    expected = []
    for expert in range(2):
        x = tokens[routing[expert]] @ w[expert].T * scales[expert] + bias
        expected += [
            x
            / (1 + np.exp(-x))
            * (tokens[routing[expert]] @ v[expert].T * scales[expert])
            @ chained[expert].T
        ]
    np.testing.assert_allclose(definition(shape, arguments), expected, atol=1e-5)


activations = st.sampled_from(["gemm:5x6x7,gelu", "gemm:5x6x7,i8,dequant,bias,silu,out=f32"])


@pytest.mark.slow
@given(convs() | gemms() | attentions | activations.map(parse_shape))
@settings(max_examples=50)
def test_every_generated_program_means_what_its_shape_does(shape):
    small = reduced_shape(for_target(shape, target_of("host")))
    assert disagreement(small, shape_module(small)) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "conv:?x9x8x4,filters=6,groups=2,kernel=3x2,pad=1,stride=2x3,dilation=2x1,f32,bwd-data",
        "conv:2x11x4,filters=4,groups=4,kernel=3,pad=1,stride=2,i8,nchw,bwd-weight",
        "gemm:2x?x6x7,f32,nt,gated-silu,weights=i8,routed=9",
    ],
)
def test_the_compiled_program_gives_the_definition(text):
    shape = parse_shape(text)
    binary = Compiler().run(shape_module(shape), Toolchain("host").flags)
    arguments = drawn(reduced_shape(shape))
    found = runtime.load_vm_flatbuffer(binary, driver="local-sync").main(*arguments).to_host()
    assert mismatch(shape, found, definition(shape, arguments)) is None


def test_a_reduced_shape_is_small_and_keeps_every_option():
    options = "kernel=3x5,pad=1x2,stride=2x3,dilation=2x1,groups=2,f16,nchw,bwd-data"
    small = reduced_shape(parse_shape(f"conv:64x224x227x512,filters=256,{options}"))
    assert str(small).endswith(options) and math.prod(small.result.sizes) < 2**20
    assert (small.image[0] % 2, small.image[1] % 3) == (224 % 2, 227 % 3)
    assert reduced_shape(small) == small


def shifted(padded):
    return lambda image, margins: padded(image, {a: (b + c, 0) for a, (b, c) in margins.items()})


BACKWARD = "conv:8x28x28x64,filters=64,kernel=3x3,pad=1,bf16,bwd-"
BUGS = {
    "no flip": (BACKWARD + "data", program, "_flipped", lambda _: lambda shape, scope, w: w),
    "wrong offset": (BACKWARD + "weight", program, "_padded", shifted),
    "no scales": ("gemm:4x512x4096,weights=i8", program, "multiplied", lambda _: lambda a, b: a),
}


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_wrongly_generated_program_cannot_agree_with_itself(bug, open_measurer, monkeypatch):
    text, module, name, broken = BUGS[bug]
    monkeypatch.setattr(module, name, broken(getattr(module, name)))
    plan, measurer = open_measurer(text)
    with (
        pytest.raises(DispatchError, match="differs from the shape's definition"),
        measurer.draw(plan.inventory.top(1)[0], plan.checks),
    ):
        pass
