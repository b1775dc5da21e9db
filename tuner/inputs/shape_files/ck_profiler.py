"""Reads the command lines of Composable Kernel's ckProfiler, whose arguments go by position."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tuner.inputs.shape_files.fields import LineError, Spelled, check_packed, look_up, whole_number
from tuner.inputs.shape_files.shell import words_of
from tuner.shapes.base import spell

# Each operation numbers its types and its layouts in its own way.
_FLOATS = {0: "f32", 1: "f16", 2: "bf16"}
_TYPES = _FLOATS | {3: "i8,out=i8"}
_GEMM_LAYOUTS = {0: "nn", 1: "nt", 2: "tn", 3: "tt"}
_GROUPS_APART = "g"  # before a layout: each group has an image of its own
_PLAIN_LAYOUTS = {0: "gnchw,fchw", 1: "gnhwc,fhwc"}
_GROUPED_LAYOUTS = {0: "gnhwc,fhwc", 1: "nhwc,fhwc", 2: "nchw,fhwc", 3: "nchw,fchw"}
_WEIGHT_LAYOUTS = dict(enumerate(["gnchw,fchw", *_GROUPED_LAYOUTS.values()]))
_WEIGHT_TYPES = {0: "f32", 1: "f16", 2: "bf16,out=f32", 4: "i8,out=i8", 5: "bf16", 6: "f32"}

_CONTROLS = 6  # the type, the layout, and four that say how to run


class _Gemm(NamedTuple):
    types: Mapping[int, str]
    counts: Collection[int]  # of arguments. Those after the problem's say how to run it.
    is_batched: bool = False


class _Conv(NamedTuple):
    direction: str
    types: Mapping[int, str]
    layouts: Mapping[int, str]
    # How many arguments may come before the number of axes, and how many after the padding.
    forms: Sequence[tuple[int, int]] = ((_CONTROLS, 0),)


_OPERATIONS: Mapping[str, _Gemm | _Conv] = {
    "gemm": _Gemm(_TYPES, (12, 14)),
    "gemm_splitk": _Gemm(_TYPES, (13, 15)),
    "gemm_universal": _Gemm(_TYPES | {7: "f8,out=bf16"}, (13, 16)),
    "batched_gemm": _Gemm(_TYPES, (16,), is_batched=True),
    "conv_fwd": _Conv("fwd", _TYPES, _PLAIN_LAYOUTS),
    "conv_bwd_data": _Conv("bwd-data", _TYPES, _PLAIN_LAYOUTS),
    # Later releases added an index type to this one, and a split-K to the next.
    "grouped_conv_fwd": _Conv("fwd", _TYPES | {8: "f32"}, _GROUPED_LAYOUTS, ((7, 0), (6, 0))),
    "grouped_conv_bwd_data": _Conv(
        "bwd-data", _FLOATS | {3: "f32"}, _GROUPED_LAYOUTS, ((6, 0), (6, 1))
    ),
    "grouped_conv_bwd_weight": _Conv("bwd-weight", _WEIGHT_TYPES, _WEIGHT_LAYOUTS, ((6, 1),)),
}


def read_ck_profiler(command: str) -> list[Spelled]:
    words = words_of(command)
    name, *rest = words[1:] if words[0].lower().startswith("ckprofiler") else words
    if not (operation := _OPERATIONS.get(name.lower())):
        raise LineError(f"no shape stands for ckProfiler's {name}")
    numbers = [whole_number(word, f"argument {at}") for at, word in enumerate(rest, start=2)]
    if isinstance(operation, _Conv):
        return [Spelled(_conv(name, operation, numbers))]
    if len(numbers) not in operation.counts:
        counts = " or ".join(map(str, operation.counts))
        raise LineError(f"{name} takes {counts} arguments, but has {len(numbers)}")
    return [Spelled(_gemm(operation, numbers))]


def _gemm(operation: _Gemm, numbers: Sequence[int]) -> str:
    """It is row-major. A negative stride stands for the packed one."""
    dtype = look_up(operation.types, numbers[0], "the data type")
    layout = look_up(_GEMM_LAYOUTS, numbers[1], "the layout")
    m, n, k, *strides = numbers[_CONTROLS:]
    batch = strides[6] if operation.is_batched else 1
    stored = (m, k) if layout[0] == "n" else (k, m), (k, n) if layout[1] == "n" else (n, k), (m, n)
    for at, (rows, columns) in enumerate(stored):
        if strides[at] > 0 and rows > 1:
            check_packed(f"Stride{'ABC'[at]}", strides[at], columns)
        if batch > 1 and strides[3 + at] >= 0:
            check_packed(f"BatchStride{'ABC'[at]}", strides[3 + at], rows * columns)
    return spell("gemm", (batch, m, n, k), dtype, layout)


def _conv(name: str, operation: _Conv, numbers: Sequence[int]) -> str:
    """Its channels and filters count within a group."""
    rank, (groups, n, filters, channels, *rest) = _conv_sizes(name, operation, numbers)
    kernel, image, stride, dilation, pad, pad_end = (rest[i * rank :][:rank] for i in range(6))
    dtype = look_up(operation.types, numbers[0], "the data type")
    layout = look_up(operation.layouts, numbers[1], "the layout")
    if layout.startswith(_GROUPS_APART) and groups > 1 and (n > 1 or "nhwc" in layout):
        raise LineError(f"its layout {numbers[1]} has the groups outermost, which no shape has")
    return spell(
        "conv",
        (n, *image, groups * channels),
        *(dtype, layout.removeprefix(_GROUPS_APART), operation.direction),
        filters=groups * filters,
        kernel=kernel,
        pad=pad,
        pad_end=pad_end,
        stride=stride,
        dilation=dilation,
        groups=groups,
    )


def _conv_sizes(name: str, operation: _Conv, numbers: Sequence[int]) -> tuple[int, list[int]]:
    """The number of axes, and what follows it: G, N, K, C and six settings for each axis."""
    for before, after in operation.forms:
        rank, odd = divmod(len(numbers) - before - 5 - after, 6)
        if not odd and 1 <= rank <= 3 and numbers[before] == rank:
            return rank, list(numbers[before + 1 :])
    raise LineError(f"{name} does not take {len(numbers)} arguments for that number of axes")
