"""Hypothesis strategies for shapes of every kind."""

from hypothesis import strategies as st

from tuner.shapes import DYNAMIC, AttentionShape, parse_shape

size = st.integers(1, 200)
any_size = size | st.just(DYNAMIC)


def words(*choices):
    """One of each group of words, or none."""
    groups = (st.sampled_from(["", *choice.split()]) for choice in choices)
    return st.tuples(*groups).map(",".join)


def sizes(one_size, count):
    return st.lists(one_size, min_size=count, max_size=count).map(lambda s: "x".join(map(str, s)))


@st.composite
def gemms(draw):
    variant = draw(
        words("f16 bf16 f32", "gated-silu", "weights=i8", "chain=7", "out=f32")
        | words("dequant", "rhs=bf8 rhs=f8e5m2fnuz", "out=bf16").map("f8,{}".format)
        | words("out=i8").map("i8,{}".format)
    )
    rest = draw(words("nn tn tt routed=9", "bias", "residual", "relu"))
    return parse_shape(f"gemm:{draw(sizes(size | st.just('?'), 4))},{variant},{rest}")


@st.composite
def convs(draw):
    rank, groups = draw(st.integers(1, 3)), draw(st.integers(1, 4))
    channels, filters = (groups * draw(st.integers(1, 3)) for _ in range(2))
    ranges = {"kernel": (2, 3), "pad": (0, 1), "pad-end": (0, 1), "stride": (1, 3)}
    ranges["dilation"] = 1, 2
    settings = (f"{name}={draw(sizes(st.integers(*r), rank))}" for name, r in ranges.items())
    rest = words("nchw", "hwcf fhwc fchw", "result=nchw", "bwd-data bwd-weight bias relu", "i8")
    return parse_shape(
        f"conv:{draw(st.integers(1, 3))}x{draw(sizes(st.integers(5, 9), rank))}x{channels},"
        f"filters={filters},groups={groups},{','.join(settings)},{draw(rest)}"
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
