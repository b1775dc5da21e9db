"""Parses `gemm:`, `conv:` and `attention:` shapes."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import ClassVar

from candidates.problem import Description
from tuner.errors import InputError, suggestion

# Operand type to accumulator type. The result has the operand's type, except that i8 gives i32.
ACCUMULATORS = {"f16": "f32", "bf16": "f32", "f32": "f32", "i8": "i32"}
EPILOGUES = ("bias", "residual", "relu", "gelu", "silu")
SHAPE_KINDS = ("gemm", "conv", "attention")
MAX_TENSOR_ELEMENTS = 2**32
DYNAMIC = -1  # written as `?`

_GEMM_LAYOUTS = ("nt", "nn", "tn", "tt")
_CONV_LAYOUTS = ("nhwc", "nchw")
_CONV_SETTINGS = ("filters", "kernel", "pad", "stride", "dilation", "groups")
_MASKS = ("unmasked", "causal", "masked")
_FLOATS = ("f16", "bf16", "f32")
_TYPE_ALIASES = {"fp16": "f16", "fp32": "f32", "int8": "i8"}

Pair = tuple[int, int]
Sizes = tuple[int, ...]


@dataclass(frozen=True)
class GemmShape:
    kind: ClassVar[str] = "gemm"

    batch: int
    m: int
    n: int
    k: int
    dtype: str
    layout: str
    epilogue: tuple[str, ...]

    def __str__(self) -> str:
        sizes = _join(self._batched(self.m, self.n, self.k))
        return ",".join([f"gemm:{sizes}", self.dtype, self.layout, *self.epilogue])

    @property
    def tensors(self) -> tuple[Sizes, Sizes, Sizes]:
        """The sizes of the two inputs and the result."""
        lhs = (self.m, self.k) if self.layout[0] == "n" else (self.k, self.m)
        rhs = (self.k, self.n) if self.layout[1] == "n" else (self.n, self.k)
        return self._batched(*lhs), self._batched(*rhs), self._batched(self.m, self.n)

    def describe(self) -> Description:
        fields = ("batch", "m", "n", "k", "layout", "dtype")
        return {name: _shown(getattr(self, name)) for name in fields}

    def _batched(self, *sizes: int) -> Sizes:
        return (self.batch, *sizes) if self.batch != 1 else sizes


@dataclass(frozen=True)
class ConvShape:
    kind: ClassVar[str] = "conv"

    n: int
    image: Pair
    c: int
    filters: int
    kernel: Pair
    pad: Pair
    stride: Pair
    dilation: Pair
    dtype: str
    layout: str
    epilogue: tuple[str, ...]

    def __str__(self) -> str:
        optional = ("pad", self.pad, 0), ("stride", self.stride, 1), ("dilation", self.dilation, 1)
        parts = [
            f"conv:{_join((self.n, *self.image, self.c))}",
            f"filters={self.filters}",
            f"kernel={_join(self.kernel)}",
            *(f"{name}={_short(pair)}" for name, pair, usual in optional if pair != (usual, usual)),
        ]
        return ",".join([*parts, self.dtype, self.layout, *self.epilogue])

    @property
    def padded_image(self) -> Sizes:
        return tuple(size + 2 * pad for size, pad in zip(self.image, self.pad, strict=True))

    @property
    def output_image(self) -> Sizes:
        axes = zip(self.padded_image, self.kernel, self.stride, self.dilation, strict=True)
        return tuple((size - (taps - 1) * gap - 1) // step + 1 for size, taps, step, gap in axes)

    @property
    def tensors(self) -> tuple[Sizes, Sizes, Sizes]:
        """The sizes of the padded input, the filter (HWCF or FCHW) and the result."""
        is_nhwc = self.layout == "nhwc"
        return (
            self.arrange(self.n, self.padded_image, self.c),
            (*self.kernel, self.c, self.filters)
            if is_nhwc
            else (self.filters, self.c, *self.kernel),
            self.arrange(self.n, self.output_image, self.filters),
        )

    def arrange(self, batch: int, image: Sizes, channels: int) -> Sizes:
        return (batch, *image, channels) if self.layout == "nhwc" else (batch, channels, *image)

    def describe(self) -> Description:
        return {
            "n": _shown(self.n),
            "h": self.image[0],
            "w": self.image[1],
            "c": self.c,
            "f": self.filters,
            "kh": self.kernel[0],
            "kw": self.kernel[1],
            "groups": 1,
            "layout": self.layout,
            "direction": "fwd",
            "dtype": self.dtype,
        }


@dataclass(frozen=True)
class AttentionShape:
    kind: ClassVar[str] = "attention"

    batch: int  # the queries' heads, over all sequences
    queries: int
    keys: int
    head: int
    dtype: str
    mask: str
    group: int  # the heads of queries that share a head of keys

    def __str__(self) -> str:
        sizes = _join((self.batch, self.queries, self.keys, self.head))
        mask, group = (
            [self.mask] * (self.mask != _MASKS[0]),
            [f"group={self.group}"] * (self.group > 1),
        )
        return ",".join([f"attention:{sizes}", self.dtype, *mask, *group])

    @property
    def tensors(self) -> tuple[Sizes, ...]:
        """The sizes of the queries, the keys, the values and, if it is an input, the mask."""
        heads = self.batch // self.group
        keys, mask = (
            (heads, self.keys, self.head),
            [(self.queries, self.keys)] * (self.mask == "masked"),
        )
        return (heads, *[self.group] * (self.group > 1), self.queries, self.head), keys, keys, *mask

    def describe(self) -> Description:
        fields = ("batch", "queries", "keys", "head", "mask", "group", "dtype")
        return {name: _shown(getattr(self, name)) for name in fields}


Shape = GemmShape | ConvShape | AttentionShape


def parse_shape(text: str) -> Shape:
    """Letter case, spaces and the order of options do not matter, except among epilogues."""
    kind, _, rest = text.lower().partition(":")
    sizes, *options = (part.strip() for part in re.split("[,;]", rest))
    options = [_TYPE_ALIASES.get(option, option) for option in options if option]
    try:
        shape: Shape = _PARSERS[kind.strip()](sizes, options)
        if shape.dtype == "i8" and {"gelu", "silu"} & set(options):
            raise ValueError("gelu and silu need a floating-point type.")
        if max(abs(math.prod(each)) for each in shape.tensors) > MAX_TENSOR_ELEMENTS:
            raise ValueError(
                f"it is too large for memory: a tensor may have {MAX_TENSOR_ELEMENTS:,} elements."
            )
    except ValueError as error:
        raise InputError(f"Bad shape '{text}': {error}") from error
    return shape


def _gemm(sizes: str, options: list[str]) -> GemmShape:
    batch, m, n, k = (1, *_sizes(sizes, (3, 4), "MxNxK or BxMxNxK", dynamic=4))[-4:]
    _refuse_unknown(options, [*ACCUMULATORS, *_GEMM_LAYOUTS, *EPILOGUES])
    dtype, layout = _one_of(options, ACCUMULATORS), _one_of(options, _GEMM_LAYOUTS)
    return GemmShape(batch, m, n, k, dtype, layout, _epilogue(options))


def _conv(sizes: str, options: list[str]) -> ConvShape:
    n, h, w, c = _sizes(sizes, (4,), "NxHxWxC", dynamic=1)
    words = [option for option in options if "=" not in option]
    settings = _settings([option for option in options if "=" in option], _CONV_SETTINGS)
    if {"bwd-data", "bwd-weight"} & set(words) or settings.get("groups", "1") != "1":
        raise ValueError("only forward convolutions with one group can be tuned.")
    _refuse_unknown(words, [*ACCUMULATORS, *_CONV_LAYOUTS, *EPILOGUES, "fwd"])
    if missing := [f"{name}=" for name in ("filters", "kernel") if name not in settings]:
        raise ValueError(f"it needs {' and '.join(missing)}, as in filters=64,kernel=3x3.")
    shape = ConvShape(
        n=n,
        image=(h, w),
        c=c,
        filters=_sizes(settings["filters"], (1,), "a number of filters")[0],
        kernel=_pair(settings["kernel"]),
        pad=_pair(settings.get("pad", "0"), smallest=0),
        stride=_pair(settings.get("stride", "1")),
        dilation=_pair(settings.get("dilation", "1")),
        dtype=_one_of(words, ACCUMULATORS),
        layout=_one_of(words, _CONV_LAYOUTS),
        epilogue=_epilogue(words),
    )
    if min(shape.output_image) < 1:
        raise ValueError("the kernel is larger than the padded input.")
    return shape


def _attention(sizes: str, options: list[str]) -> AttentionShape:
    batch, queries, keys, head = _sizes(sizes, (4,), "BATCHxQUERIESxKEYSxHEAD", dynamic=3)
    words = [option for option in options if "=" not in option]
    settings = _settings([option for option in options if "=" in option], ["group"])
    _refuse_unknown(words, [*_FLOATS, *_MASKS])
    (group,) = _sizes(settings.get("group", "1"), (1,), "a number of heads")
    if batch != DYNAMIC and batch % group:
        raise ValueError(f"its {batch} heads do not split into groups of {group}.")
    dtype, mask = _one_of(words, _FLOATS), _one_of(words, _MASKS)
    return AttentionShape(batch, queries, keys, head, dtype, mask, group)


_PARSERS: dict[str, Callable[[str, list[str]], Shape]]
_PARSERS = {"gemm": _gemm, "conv": _conv, "attention": _attention}


def _settings(options: list[str], known: Collection[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for option in options:
        name, _, value = (part.strip() for part in option.partition("="))
        _refuse_unknown([name], known)
        if settings.setdefault(name, value) != value:
            raise ValueError(f"{name}= is given twice.")
    return settings


def _sizes(
    text: str, counts: Collection[int], form: str, smallest: int = 1, dynamic: int = 0
) -> Sizes:
    """Each of the first `dynamic` sizes may be `?`."""
    parts = [part.strip() for part in re.split("[x\N{MULTIPLICATION SIGN}]", text)]
    if "?" in parts[dynamic:]:
        raise ValueError(f"the `?` in '{text}' stands for a size that cannot be dynamic.")
    given = [part for part in parts if part != "?"]
    if len(parts) not in counts or not all(re.fullmatch("[0-9]+", part) for part in given):
        raise ValueError(f"expected {form} in whole numbers, but found '{text}'.")
    if any(len(part) > 20 or int(part) > MAX_TENSOR_ELEMENTS for part in given):
        raise ValueError(f"it is too large for memory: a size may be {MAX_TENSOR_ELEMENTS:,}.")
    if any(int(part) < smallest for part in given):
        raise ValueError(f"sizes must be at least {smallest}, but found '{text}'.")
    return tuple(DYNAMIC if part == "?" else int(part) for part in parts)


def _pair(text: str, smallest: int = 1) -> Pair:
    sizes = _sizes(text, (1, 2), "one size or HxW", smallest)
    return sizes[0], sizes[-1]


def _refuse_unknown(words: list[str], known: Collection[str]) -> None:
    for word in words:
        if word not in known:
            raise ValueError(f"'{word}' is not a type, layout or option. {suggestion(word, known)}")


def _one_of(options: list[str], choices: Collection[str]) -> str:
    """The choice that the options name, or else the first."""
    named = list(dict.fromkeys(option for option in options if option in choices))
    if len(named) > 1:
        raise ValueError(f"it names both {named[0]} and {named[1]}. Keep one.")
    return named[0] if named else next(iter(choices))


def _epilogue(options: list[str]) -> tuple[str, ...]:
    steps = tuple(option for option in options if option in EPILOGUES)
    if len(set(steps)) < len(steps):
        raise ValueError("an epilogue is given twice.")
    return steps


def _join(sizes: Sizes) -> str:
    return "x".join(str(_shown(size)) for size in sizes)


def _shown(value: int | str) -> int | str:
    return "?" if value == DYNAMIC else value


def _short(pair: Pair) -> str:
    return str(pair[0]) if pair[0] == pair[1] else _join(pair)
