"""Reads MIOpenDriver's convolutions and GEMMs."""

import re
from collections.abc import Sequence

from tuner.inputs.shape_files.blas import BlasGemm
from tuner.inputs.shape_files.fields import (
    Flags,
    LineError,
    Spelled,
    Vocabulary,
    flag_pairs,
    look_up,
)
from tuner.inputs.shape_files.shell import words_of
from tuner.shapes.base import spell

_TYPES = {"": "f32", "fp16": "f16", "bfp16": "bf16", "int8": "i8"}


def _vocabulary(problem: str, harmless: str, fixed: str = "") -> Vocabulary:
    """Each flag is written as `short:long`, with `=value` if it has a default."""

    def defaults(flags: str) -> dict[str, str]:
        return dict(re.findall(r"\S:(\w+)=?(\S*)", flags))

    harmless += " i:iter V:verify t:time"
    aliases = dict(re.findall(r"(\S):(\w+)", f"{problem} {harmless} {fixed}"))
    only = {name: [value] for name, value in defaults(fixed).items()}
    return Vocabulary(defaults(problem), defaults(harmless), aliases, only)


_CONV = _vocabulary(
    problem="""
        n:batchsize=100 c:in_channels=3 k:out_channels=32 g:group_count=1 F:forw=0 m:mode=conv
        z:pad_mode=default b:bias=0 _:spatial_dim=2
        I:in_layout=nchw        f:fil_layout=nchw       O:out_layout=nchw
        !:in_d=32               H:in_h=32               W:in_w=32
        @:fil_d=3               y:fil_h=3               x:fil_w=3
        $:pad_d=0               p:pad_h=0               q:pad_w=0
        #:conv_stride_d=1       u:conv_stride_h=1       v:conv_stride_w=1
        ^:dilation_d=1          l:dilation_h=1          j:dilation_w=1
        %:trans_output_pad_d=0  Y:trans_output_pad_h=0  X:trans_output_pad_w=0""",
    harmless="""
        w:wall s:search S:solution P:printconv G:gpualloc C:verification_cache o:dump_output
        d:in_data e:weights a:in_bias D:dout_data""",
    fixed="""
        r:pad_val=0 Z:tensor_vect=0 L:vector_length=1
        U:in_cast_type=-1 R:wei_cast_type=-1 T:out_cast_type=-1""",
)
_GEMM = _vocabulary(
    "b:batch_count=1 C:iscolmajor=0 m:a_h=256 k:a_w=256 n:b_w=256 u:transa=0 v:transb=0 B:beta=0",
    harmless="F:forw A:alpha",
)
_AXIS_FLAGS = ("in", "fil", "pad", "conv_stride", "dilation", "trans_output_pad")
_AXES = {1: "w", 2: "hw", 3: "dhw"}
_LAYOUTS = dict.fromkeys(("nchw", "ncdhw", "ncw"), "nchw")
_LAYOUTS |= dict.fromkeys(("nhwc", "ndhwc", "nwc"), "nhwc")
_FILTER_LAYOUTS = {"nchw": "fchw", "nhwc": "fhwc"}
# By the bits of `-F`. A transposed convolution is another one's backward pass.
_DIRECTIONS = {
    "conv": ("fwd", "bwd-data", "bwd-weight"),
    "trans": ("bwd-data", "fwd", "bwd-weight"),
}


def read_miopen(command: str) -> list[Spelled]:
    words = words_of(command)
    operation, *arguments = words[1:] if words[0].lower().startswith("miopendriver") else words
    named = re.fullmatch("(conv|gemm)(.*)", operation.lower())
    if not named:
        raise LineError(f"MIOpen's {operation} is not a convolution or a GEMM")
    if named[2] not in _TYPES:
        raise LineError(f"no shape has the types of MIOpen's {operation}")
    if named[1] == "gemm":
        return [Spelled(_gemm(Flags(flag_pairs(arguments), _GEMM), _TYPES[named[2]]))]
    return list(map(Spelled, _convolutions(Flags(flag_pairs(arguments), _CONV), _TYPES[named[2]])))


def _gemm(flags: Flags, dtype: str) -> str:
    m, n, k, batch = map(flags.number, ("a_h", "b_w", "a_w", "batch_count"))
    transposes = "".join("t" if flags.number(name) else "n" for name in ("transa", "transb"))
    epilogue = ["residual"] if flags.real("beta") else []
    if flags.number("iscolmajor"):
        return BlasGemm(m, n, k, transposes, batch).spelled(dtype, dtype, dtype, epilogue)
    return spell("gemm", (batch, m, n, k), dtype, transposes, *epilogue)


def _convolutions(flags: Flags, dtype: str) -> list[str]:
    axes = _axes(flags)
    image, kernel, pad, stride, dilation, extra = (
        [flags.number(f"{name}_{axis}") for axis in axes] for name in _AXIS_FLAGS
    )
    channels, filters = flags.number("in_channels"), flags.number("out_channels")
    layout, filter_layout, result = (
        flags.choice(f"{tensor}_layout", _LAYOUTS) for tensor in ("in", "fil", "out")
    )
    if min(*image, *stride) < 1:
        raise LineError("sizes and strides must be at least 1")
    if flags["mode"] == "trans":
        image = list(map(_transposed_size, image, kernel, pad, stride, dilation, extra))
        channels, filters, layout, result = filters, channels, result, layout
    elif max(dilation) == 1 or max(kernel) == 1:  # otherwise the driver ignores the mode
        pad = _padding(flags, pad, image, kernel, stride)
    return [
        spell(
            "conv",
            (flags.number("batchsize"), *image, channels),
            *(dtype, layout, _FILTER_LAYOUTS[filter_layout], *words),
            filters=filters,
            kernel=kernel,
            pad=pad,
            stride=stride,
            dilation=dilation,
            groups=max(flags.number("group_count"), 1),
            result=result,
        )
        for words in _passes(flags)
    ]


def _axes(flags: Flags) -> str:
    """The depth flags of a 2-D line mean nothing."""
    axes = look_up(_AXES, flags.number("spatial_dim"), flags.spelling("spatial_dim"))
    if axes == "w" and any(name in flags and flags[name] != "1" for name in ("in_h", "fil_h")):
        raise LineError("a 1-D convolution has a width, and no height")
    return axes


def _passes(flags: Flags) -> list[list[str]]:
    """The direction of each pass that the mask asks for, and its epilogue."""
    directions = flags.choice("mode", _DIRECTIONS)
    if not 0 <= (mask := flags.number("forw")) <= 7:
        raise LineError(f"{flags.spelling('forw')} is a mask from 0 to 7, but is {mask}")
    has_bias = flags.number("bias") != 0
    return [
        [direction, "bias" if has_bias and bit == 0 else ""]
        for bit, direction in enumerate(directions)
        if mask == 0 or mask >> bit & 1
    ]


def _padding(
    flags: Flags, given: list[int], image: Sequence[int], kernel: Sequence[int], stride: list[int]
) -> list[int]:
    """`same` pads both sides alike, and so leaves out an odd pixel."""
    axes = zip(image, kernel, stride, strict=True)
    same = [max(taps - (size % step or step), 0) // 2 for size, taps, step in axes]
    modes = {"default": given, "same": same, "valid": [0] * len(given)}
    return flags.choice("pad_mode", modes)


def _transposed_size(size: int, taps: int, pad: int, stride: int, dilation: int, extra: int) -> int:
    if not 0 <= extra < stride:
        raise LineError("the output padding of a transposed convolution must be below its stride")
    return stride * (size - 1) + dilation * (taps - 1) + 1 - 2 * pad + extra
