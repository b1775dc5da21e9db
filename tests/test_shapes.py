from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.errors import InputError
from tuner.inputs.shape import (
    ACCUMULATORS,
    DYNAMIC,
    AttentionShape,
    ConvShape,
    GemmShape,
    parse_shape,
)

size = st.integers(1, 200)
any_size = size | st.just(DYNAMIC)
small_pair = st.tuples(st.integers(1, 3), st.integers(1, 3))
dtype = st.sampled_from(list(ACCUMULATORS))
epilogue = st.lists(st.sampled_from(["bias", "residual", "relu"]), unique=True).map(tuple)
gemms = st.builds(
    GemmShape,
    any_size,
    any_size,
    size,
    size,
    dtype,
    st.sampled_from(["nn", "nt", "tn", "tt"]),
    epilogue,
)
convs = st.builds(
    ConvShape,
    n=size,
    image=st.tuples(st.integers(7, 64), st.integers(7, 64)),
    c=size,
    filters=size,
    kernel=small_pair,
    pad=st.tuples(st.integers(0, 2), st.integers(0, 2)),
    stride=small_pair,
    dilation=small_pair,
    dtype=dtype,
    layout=st.sampled_from(["nhwc", "nchw"]),
    epilogue=epilogue,
)
attentions = st.builds(
    AttentionShape,
    batch=size.map(lambda heads: 4 * heads),
    queries=any_size,
    keys=any_size,
    head=size,
    dtype=st.sampled_from(["f16", "bf16", "f32"]),
    mask=st.sampled_from(["unmasked", "causal", "masked"]),
    group=st.sampled_from([1, 2, 4]),
)


@given(gemms | convs | attentions)
def test_a_shape_reads_back_however_it_is_typed(shape):
    text = str(shape)
    assert parse_shape(text) == shape
    assert parse_shape(text.upper()) == shape
    assert parse_shape(f" {text.replace(',', ' ; ').replace('=', ' = ')},\r\n") == shape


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
    assert shape.tensors == ((2, 3, 19, 14), (5, 3, 3, 2), (2, 5, 8, 7))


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
        ("conv:1x8x8x8,filters=4,kernel=3,groups=2", "one group"),
        ("conv:1x8x8x8,filters=4,kernel=3,bwd-data", "forward"),
    ],
    ids=lambda value: value[:40],
)
def test_errors_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_shape(text)
