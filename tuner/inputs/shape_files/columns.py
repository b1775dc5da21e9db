"""What the columns of a table are called, and what they mean. A table is row-major."""

import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import cycle

from tuner.inputs.shape_files.fields import (
    TORCH_TYPES,
    LineError,
    call_count,
    look_up,
    whole_number,
)
from tuner.shapes.base import spell

_AXES = "dhw"
_AXIS_SETTINGS = {"pad": "padding", "stride": "strides", "dilation": "dilations"}

_AXIS_NAMES = {"d": "depth", "h": "height", "w": "width"}
# Other headings for a column, in lower case and without spaces, hyphens or underscores.
_SYNONYMS = {
    "calls": "count callcount numcalls ncalls callsperstep invocations frequency occurrences",
    "batch": "b bs batchcount batchsize numbatches",
    "dtype": "type datatype precision indtype intype inputdtype inputtype inputprecision "
    "atype adtype qdtypea",
    "rhs": "btype bdtype weighttype weightdtype",
    "q_dtype_w": "qdtypew",
    "out": "outdtype outtype outputdtype outputtype ctype cdtype",
    "layout": "inlayout dataformat",
    "direction": "dir pass",
    "epilogue": "activation",
    "c": "channels inchannels cin",
    "f": "filters outchannels cout",
    "groups": "g groupcount",
    "kernel": "kernelsize",
    "queries": "seqq seqlenq",
    "keys": "seqk seqlenk seqkv seqlenkv",
    "head": "headdim headsize",
    "heads": "numheads nheads",
    "causal": "iscausal",
    "experts": "numexperts",
    "transa": "transposea ta at",
    "transb": "transposeb tb bt",
    "transposed": "transpose trans",
    "d": "ind depth",
    "h": "ih inh height",
    "w": "iw inw width",
    **{f"o{axis}": f"out{axis} out{name}" for axis, name in _AXIS_NAMES.items()},
    **{f"k{axis}": f"kernel{axis} fil{axis} kernel{name}" for axis, name in _AXIS_NAMES.items()},
    **_AXIS_SETTINGS,
    **{
        name + axis: f"{name[0]}{axis} {other}{axis} conv{name}{axis} {axis}{name}"
        for name, other in _AXIS_SETTINGS.items()
        for axis in _AXES
    },
}
_COLUMNS = {other: name for name, others in _SYNONYMS.items() for other in others.split()}
_NOT_IN_A_NAME = str.maketrans("", "", " _-\N{NO-BREAK SPACE}")
_LABEL_OR_RESULT = re.compile(
    # Only some things' names are labels: `dtype_name` is none. And `times` may count calls.
    r"(?:layer|model|kernel|solution|test|case|problem|benchmark)?(?:name|label|id)"
    r"|source|comments?|notes?|description|#|index|tag|layer|model|bandwidth|gb/s|[num]s"
    r"|.*(?:(?:time|latency)(?:[num]s)?|flops?(?:/s)?|speedup)"
)
_TYPES = TORCH_TYPES | {"float16": "f16", "float32": "f32"}
_DIRECTIONS = {
    **dict.fromkeys(("forward", "fprop"), "fwd"),
    **dict.fromkeys(("backward-data", "dgrad"), "bwd-data"),
    **dict.fromkeys(("backward-weight", "wgrad", "wrw"), "bwd-weight"),
}
_BLAS_COLUMNS = {"transa", "transb", "transposed", "lda", "ldb", "ldc", "beta"}
_LETTERS = {"r": "kh", "s": "kw", "u": "strideh", "v": "stridew"}  # as in cuDNN and MIOpen
_TRUTH = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_DECIMAL = re.compile(r"[0-9]{1,18}(?:[.,][0-9]{1,24})?(?:e[+-]?[0-9]{1,2})?")
_LIST = re.compile(r"[(\[](.*)[)\]]|(.*x.*)")
_IN_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:[\s.,'_\u2019][0-9]{3})+")


def column_named(heading: str) -> str:
    """A remark may follow its name, as in `M (tokens)`."""
    name = heading.partition("(")[0].strip().lower()
    name = name if name.startswith("-") else name.translate(_NOT_IN_A_NAME)
    return _COLUMNS.get(name, name)


def is_label_or_result(heading: str) -> bool:
    """Whether a column plainly says nothing of a shape."""
    return bool(_LABEL_OR_RESULT.fullmatch(column_named(heading)))


@dataclass(frozen=True)
class Cells:
    cells: Mapping[str, str]
    has_decimal_comma: bool  # or may have

    def word(self, name: str) -> str:
        """Empty only if the table has no such column."""
        if self.cells.get(name) == "":
            raise LineError(f"its {name} is missing")
        return self.cells.get(name, "")

    def dtype(self, name: str) -> str:
        given = self.word(name).removeprefix("torch.")
        return _TYPES.get(given, given)

    def input_types(self) -> tuple[str, str]:
        """The type of quantized weights is that of both inputs, unless another column says."""
        weights = self.dtype(self.either("rhs", "q_dtype_w"))
        return self.dtype("dtype") or self.dtype("q_dtype_w"), weights

    def either(self, name: str, other: str) -> str:
        """Of two columns with one meaning, the one that the table has."""
        if len({self.cells[key] for key in (name, other) if key in self.cells}) > 1:
            raise LineError(f"its {name} and its {other} stand for one thing, and they differ")
        return name if name in self.cells else other

    def flag(self, name: str) -> str:
        """The column's name, if its cell says yes."""
        return name if look_up(_TRUTH, self.cells.get(name) or "no", name) else ""

    def number(self, name: str, default: int | None = None) -> int:
        """Spreadsheets write 1,024, 1024.0 and 1.024e+03."""
        text = self.cells.get(name, "")
        if name not in self.cells and default is not None:
            return default
        if _IN_THOUSANDS.fullmatch(text):
            if len(text) < 8 and text.endswith(
                (".000", ",000") if self.has_decimal_comma else ".000"
            ):
                raise LineError(f"{name} is '{text}', which may mean thousands or a fraction")
            text = re.sub("[^0-9]", "", text)
        elif not text.isdigit() and _DECIMAL.fullmatch(text):
            value = Fraction(text.replace(",", "."))
            text = str(value) if value.denominator == 1 else text
        return whole_number(text, name)

    def size(self, name: str, default: int | None = None) -> int | str:
        return "?" if self.cells.get(name) == "?" else self.number(name, default)

    def per_axis(self, name: str, axes: Sequence[str], default: int | None) -> list[int]:
        """One cell may hold them all, as `3`, `3x1` or `(3, 1)`. A column for one axis wins."""
        listed = _LIST.fullmatch(self.cells.get(name, ""))
        parts = re.findall(r"[^\sx,]+", listed[1] or listed[2] or "") if listed else []
        if listed and len(parts) not in (1, len(axes)):
            raise LineError(f"its {name} has {len(parts)} sizes, for {len(axes)} axes")
        columns = [("k" if name == "kernel" else name) + axis for axis in axes]
        shared = (
            dict(zip(columns, cycle(parts or [self.cells[name]]))) if name in self.cells else {}
        )
        row = replace(self, cells=shared | {**self.cells})
        return [row.number(column, default) for column in columns]

    def calls(self) -> int:
        return call_count(self.number("calls", 1))

    def epilogue(self) -> list[str]:
        steps = re.split(r"[\s+,;]+", self.cells.get("epilogue", ""))
        return [self.flag("bias"), *(step for step in steps if step != "none")]


# What spells a table's rows, and the columns that it reads.
RowReader = tuple[Callable[[Cells], str], Set[str]]


def row_reader(columns: Set[str]) -> RowReader | None:
    types = {"dtype", "rhs", "q_dtype_w", "out"}
    product = {"calls", "batch", "n", "k", "layout", "bias", "epilogue", *types}
    if columns >= {"m", "n", "k1", "k2"} or columns >= {"queries", "keys", "head"}:
        sizes = {"m", "n", "k1", "k2"} if "k1" in columns else {"queries", "keys", "head"}
        options = {"calls", "batch", "heads", "dtype", "mask", "causal", "group"}
        return _attention, sizes | options
    if "c" in columns and columns & {"f", "k"} and columns & {"w", "ow"}:
        per_axis = {name + axis for name in ("", "o", "k", *_AXIS_SETTINGS) for axis in _AXES}
        options = {"c", "f", "kernel", "groups", "direction", "transposed", "forw", *_AXIS_SETTINGS}
        return _conv, product | per_axis | options | {*"pq", *_LETTERS}
    if columns >= {"m", "n", "k"}:
        return _gemm, product | {"m", "experts", "groups"} | _BLAS_COLUMNS
    return (_whole_shape, {"shape", "calls"}) if "shape" in columns else None


def _whole_shape(row: Cells) -> str:
    if ":" not in (shape := row.word("shape")):
        raise LineError(f"'{shape}' is not a shape such as gemm:512x1536x384")
    return shape


def _gemm(row: Cells) -> str:
    if row.cells.keys() & _BLAS_COLUMNS:
        raise LineError(
            "its table has columns of BLAS, which may or may not be column-major; "
            "give row-major sizes and a layout, such as nt"
        )
    if row.number("experts", 1) != 1 or row.number("groups", 1) != 1:
        raise LineError(
            "it has experts or groups, and m may count the rows of one or of all; "
            "give a batch, and the rows of one"
        )
    sizes = row.size("batch", 1), *map(row.size, "mnk")
    dtype, rhs = row.input_types()
    words = dtype, row.word("layout"), *row.epilogue()
    return spell("gemm", sizes, *words, rhs=rhs, out=row.dtype("out"))


def _attention(row: Cells) -> str:
    """Q is [batch, m, k1], K is [batch, k2, k1] and V is [batch, k2, n]."""
    names = ("m", "k2", "k1") if "k1" in row.cells else ("queries", "keys", "head")
    if "k1" in row.cells and row.number("n") != row.number("k1"):
        raise LineError("its values and its keys have heads of different sizes")
    batch = row.number("batch", 1) * row.number("heads", 1)
    mask = row.cells.get("mask", "").removeprefix("none")
    words = row.dtype("dtype"), mask, row.flag("causal")
    return spell("attention", (batch, *map(row.size, names)), *words, group=row.number("group", 1))


def _conv(row: Cells) -> str:
    if row.cells.keys() & {"p", "q"}:
        raise LineError("p and q are output sizes in cuDNN and padding in MIOpen; rename them")
    if "forw" in row.cells or row.flag("transposed"):
        raise LineError("in place of forw or transposed, give the forward sizes and a direction")
    row = _without_letters(row)
    direction = re.sub("[ _]", "-", row.word("direction"))
    axes = [
        axis
        for axis in _AXES
        if row.cells.keys() & {axis, f"o{axis}"} or row.cells.get(f"k{axis}", "1") != "1"
    ]
    kernel = row.per_axis("kernel", axes, None)
    pad = row.per_axis("pad", axes, 0)
    stride, dilation = row.per_axis("stride", axes, 1), row.per_axis("dilation", axes, 1)
    image = list(map(partial(_input_size, row), axes, kernel, pad, stride, dilation))
    dtype, rhs = row.input_types()
    return spell(
        "conv",
        (row.size(row.either("n", "batch"), 1), *image, row.number("c")),
        *(dtype, row.word("layout"), _DIRECTIONS.get(direction, direction), *row.epilogue()),
        filters=row.number(row.either("f", "k")),
        kernel=kernel,
        pad=pad,
        stride=stride,
        dilation=dilation,
        groups=row.number("groups", 1),
        rhs=rhs,
        out=row.dtype("out"),
    )


def _without_letters(row: Cells) -> Cells:
    named = {name: row.cells[letter] for letter, name in _LETTERS.items() if letter in row.cells}
    if named.keys() & row.cells.keys() or ("s" in row.cells) != ("r" in row.cells):
        raise LineError("r and s are the kernel's sizes and u and v the strides; give each once")
    return replace(row, cells={**row.cells, **named})


def _input_size(row: Cells, axis: str, taps: int, pad: int, stride: int, dilation: int) -> int:
    """If only the output is given, the least that gives it."""
    if f"o{axis}" not in row.cells:
        return row.number(axis)
    if (outputs := row.number(f"o{axis}")) < 1:
        raise LineError(f"o{axis} must be at least 1")
    least = (outputs - 1) * stride + (taps - 1) * dilation + 1 - 2 * pad
    size = row.number(axis, least)
    if not least <= size < least + stride:
        raise LineError(f"with its kernel, stride and padding, {axis} does not give o{axis}")
    return size
