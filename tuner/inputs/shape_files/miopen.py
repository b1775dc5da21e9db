"""Reads MIOpenDriver's convolutions and GEMMs."""

import re
from collections.abc import Sequence

from tuner.inputs.shape_files.blas_bench import BlasGemm
from tuner.inputs.shape_files.flags import Flags, Vocabulary, flag_pairs
from tuner.inputs.shape_files.shell import words_of
from tuner.inputs.shape_files.spelling import Call, LineError, look_up, spell

_TYPES = {"": "f32", "fp16": "f16", "bfp16": "bf16", "int8": "i8"}
_RUN_FLAGS = {"i": "iter", "V": "verify", "t": "time"}

# For each setting of an axis: its default, and its short flags for the depth, height and width.
_AXIS_FLAGS = {
    "in": ("32", "!HW"),
    "fil": ("3", "@yx"),
    "pad": ("0", "$pq"),
    "conv_stride": ("1", "#uv"),
    "dilation": ("1", "^lj"),
    "trans_output_pad": ("0", "%YX"),
}
_CONV_FLAGS = {
    "n": ("batchsize", "100"),
    "c": ("in_channels", "3"),
    "k": ("out_channels", "32"),
    "g": ("group_count", "1"),
    "F": ("forw", "0"),
    "m": ("mode", "conv"),
    "z": ("pad_mode", "default"),
    "b": ("bias", "0"),
    "_": ("spatial_dim", "2"),
    "I": ("in_layout", "nchw"),
    "f": ("fil_layout", "nchw"),
    "O": ("out_layout", "nchw"),
} | {
    short: (f"{name}_{axis}", default)
    for name, (default, shorts) in _AXIS_FLAGS.items()
    for axis, short in zip("dhw", shorts, strict=True)
}
_CONV_FIXED_FLAGS = {
    "r": ("pad_val", ["0"]),
    "Z": ("tensor_vect", ["0"]),
    "L": ("vector_length", ["1"]),
    "U": ("in_cast_type", ["-1"]),
    "R": ("wei_cast_type", ["-1"]),
    "T": ("out_cast_type", ["-1"]),
}
_CONV_RUN_FLAGS = _RUN_FLAGS | {
    "w": "wall",
    "s": "search",
    "S": "solution",
    "P": "printconv",
    "G": "gpualloc",
    "C": "verification_cache",
    "o": "dump_output",
    "d": "in_data",
    "e": "weights",
    "a": "in_bias",
    "D": "dout_data",
}
_CONV = Vocabulary(
    defaults=dict(_CONV_FLAGS.values()),
    harmless={*_CONV_RUN_FLAGS.values()},
    aliases=_CONV_RUN_FLAGS
    | {
        short: name
        for each in (_CONV_FLAGS, _CONV_FIXED_FLAGS)
        for short, (name, _) in each.items()
    },
    fixed=dict(_CONV_FIXED_FLAGS.values()),
)

_GEMM_FLAGS = {
    "b": ("batch_count", "1"),
    "C": ("iscolmajor", "0"),
    "m": ("a_h", "256"),
    "k": ("a_w", "256"),
    "n": ("b_w", "256"),
    "u": ("transa", "0"),
    "v": ("transb", "0"),
    "B": ("beta", "0"),
}
_GEMM_RUN_FLAGS = _RUN_FLAGS | {"F": "forw", "A": "alpha"}
_GEMM = Vocabulary(
    defaults=dict(_GEMM_FLAGS.values()),
    harmless={*_GEMM_RUN_FLAGS.values()},
    aliases=_GEMM_RUN_FLAGS | {short: name for short, (name, _) in _GEMM_FLAGS.items()},
)

_AXES = {1: "w", 2: "hw", 3: "dhw"}
_LAYOUTS = dict.fromkeys(("nchw", "ncdhw", "ncw"), "nchw") | dict.fromkeys(
    ("nhwc", "ndhwc", "nwc"), "nhwc"
)
_FILTER_LAYOUTS = {"nchw": "fchw", "nhwc": "fhwc"}
# By the bits of `-F`. A transposed convolution is another one's backward pass.
_DIRECTIONS = {
    "conv": ("fwd", "bwd-data", "bwd-weight"),
    "trans": ("bwd-data", "fwd", "bwd-weight"),
}


def read_miopen(command: str) -> list[Call]:
    words = words_of(command)
    operation, *arguments = words[1:] if words[0].lower().startswith("miopendriver") else words
    named = re.fullmatch("(conv|gemm)(.*)", operation.lower())
    if not named:
        raise LineError(f"MIOpen's {operation} is not a convolution or a GEMM")
    if named[2] not in _TYPES:
        raise LineError(f"no shape has the types of MIOpen's {operation}")
    if named[1] == "gemm":
        return [Call(_gemm(Flags(flag_pairs(arguments), _GEMM), _TYPES[named[2]]))]
    return list(map(Call, _convolutions(Flags(flag_pairs(arguments), _CONV), _TYPES[named[2]])))


def _gemm(flags: Flags, dtype: str) -> str:
    m, n, k, batch = map(flags.number, ("a_h", "b_w", "a_w", "batch_count"))
    transposes = "".join("t" if flags.number(each) else "n" for each in ("transa", "transb"))
    epilogue = ["residual"] * bool(flags.real("beta"))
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
        look_up(_LAYOUTS, flags[name], flags.spelling(name))
        for name in ("in_layout", "fil_layout", "out_layout")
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
    directions = look_up(_DIRECTIONS, flags["mode"], flags.spelling("mode"))
    if not 0 <= (mask := flags.number("forw")) <= 7:
        raise LineError(f"{flags.spelling('forw')} is a mask from 0 to 7, but is {mask}")
    has_bias = flags.number("bias") != 0
    return [
        [direction, *["bias"] * (has_bias and bit == 0)]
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
    return look_up(modes, flags["pad_mode"], flags.spelling("pad_mode"))


def _transposed_size(size: int, taps: int, pad: int, stride: int, dilation: int, extra: int) -> int:
    if not 0 <= extra < stride:
        raise LineError("the output padding of a transposed convolution must be below its stride")
    return stride * (size - 1) + dilation * (taps - 1) + 1 - 2 * pad + extra
