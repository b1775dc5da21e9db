from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.shape_strategies import attentions, convs, gemms
from tuner.errors import InputError
from tuner.shapes import parse_shape


@given(gemms() | convs() | attentions)
def test_a_shape_reads_back_however_it_is_typed(shape):
    text = str(shape)
    assert parse_shape(text) == shape
    assert parse_shape(text.upper()) == shape
    assert parse_shape(f" {text.replace(',', ' ; ').replace('=', ' = ')},\r\n") == shape


@pytest.mark.slow
@given(
    st.sampled_from(
        [
            "gemm:",
            "conv:",
            "attention:",
            "gemm:8x8x8,",
            "conv:1x8x8x8,filters=4,kernel=",
            "attention:8x8x8x8,group=",
        ]
    ),
    st.text() | st.text("0123456789x?,=-²٣ "),
)
def test_any_text_is_refused_clearly_or_read_to_a_stable_shape(prefix, rest):
    with suppress(InputError):
        shape = parse_shape(prefix + rest)
        assert parse_shape(str(shape)) == shape


def test_defaults():
    assert str(parse_shape("gemm:4x5x6")) == "gemm:4x5x6,f16,nt"
    assert str(parse_shape("conv:1x8x8x3,kernel=3,filters=4")) == (
        "conv:1x8x8x3,filters=4,kernel=3x3,f16,nhwc"
    )


def test_convolution_sizes_are_the_inputs_in_any_layout():
    shape = parse_shape("conv:2x17x12x3,filters=5,kernel=3x2,pad=1,stride=2,dilation=2x1,nchw")
    tensors = shape.padded_lhs, shape.arguments["rhs"], shape.result
    assert [tensor.sizes for tensor in tensors] == [(2, 3, 19, 14), (5, 3, 3, 2), (2, 5, 8, 7)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gemm:", "MxNxK"),
        ("gemm:8x8", "MxNxK"),
        ("gemm:8x-8x8", "whole numbers"),
        ("gemm:8x0x8", "at least 1"),
        ("gemm:8x8x8,f61", "'f61'"),
        ("gemm:8x8x8,bais", "Did you mean bias"),
        ("gemm:8x8x8,nn,nt", "both nn and nt"),
        ("gemm:8x8x8,i8,silu", "floating-point"),
        ("gemm:1000000x1000000x1000000", "too large"),
        ("gemm:8x8x" + "9" * 5000, "too large"),
        ("conv:1x8x8x8,kernel=3", "filters="),
        ("conv:1x8x8x8,filters=4,kernel=9", "larger than"),
        ("conv:1x8x8x8,filters=4,kernel=3,strid=2", "Did you mean stride"),
        ("conv:1x8x8x8,filters=4,kernel=3,kernel=1", "twice"),
        ("conv:1x8x8x8,filters=4,kernel=3,groups=8", "4 filters do not split"),
        ("conv:1x8x8x8,filters=4,kernel=3x3x3", "one size for kernel=, or 2"),
        ("conv:1x8x8x8,filters=4,kernel=3,bwd-data,bias", "no epilogue"),
        ("conv:1x8x8x8,filters=4,kernel=3,pad=3,bwd-data", "padding must be smaller"),
        ("gemm:8x8x8,f16,dequant", "8-bit inputs"),
        ("gemm:8x8x8,i8,bias,dequant", "first step"),
        ("gemm:8x8x8,f16,rhs=bf8", "rhs= cannot be 'bf8'"),
        ("gemm:8x8x8,i8,out=f16", "Choose from i32, i8"),
        ("gemm:8x8x8,tn,routed=4", "whole rows"),
    ],
    ids=lambda value: value[:40],
)
def test_errors_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_shape(text)
