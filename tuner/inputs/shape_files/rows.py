"""What the columns of a table mean. Unlike BLAS, a table is row-major."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from fractions import Fraction

from tuner.inputs.shape_files.spelling import LineError, call_count, look_up, spell, whole_number

_AXES = "dhw"
_AXIS_SETTINGS = {"pad": "padding", "stride": "strides", "dilation": "dilations"}
# Headings, in lower case and without spaces, hyphens or underscores.
_HEADINGS = {
    "shape": "",
    "calls": "count callcount numcalls ncalls callsperstep frequency occurrences",
    "batch": "b batchcount batchsize",
    "dtype": "type datatype precision indtype intype inputdtype inputtype atype adtype",
    "rhs": "btype bdtype weighttype weightdtype",
    "out": "outdtype outtype outputdtype outputtype ctype cdtype",
    "layout": "inlayout dataformat",
    "direction": "dir",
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
    **dict.fromkeys(("m", "n", "k", "k1", "k2", "bias", "mask", "group"), ""),
    **dict.fromkeys(("lda", "ldb", "ldc", "beta"), ""),
    **{axis: f"i{axis} in{axis}" * (axis != "d") or "ind" for axis in _AXES},
    **{f"o{axis}": f"out{axis}" for axis in _AXES},
    **{f"k{axis}": f"kernel{axis} fil{axis}" for axis in _AXES},
    **_AXIS_SETTINGS,
    **{
        name + axis: f"{name[0]}{axis} {other}{axis} conv{name}{axis}"
        for name, other in _AXIS_SETTINGS.items()
        for axis in _AXES
    },
}
COLUMNS = {each: name for name, others in _HEADINGS.items() for each in (name, *others.split())}

_TYPES = {
    "half": "f16",
    "float16": "f16",
    "bfloat16": "bf16",
    "float": "f32",
    "float32": "f32",
    **{f"float8_{each}": f"f8{each}" for each in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
}
_TRUTH = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_DECIMAL = re.compile(r"[0-9]{1,18}(?:[.,][0-9]{1,24})?(?:e[+-]?[0-9]{1,2})?")
_IN_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:[\s.,'_\u2019][0-9]{3})+")


@dataclass(frozen=True)
class Row:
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

    def flag(self, name: str) -> str:
        """The column's name, if its cell says yes."""
        return name * look_up(_TRUTH, self.cells.get(name) or "no", name)

    def number(self, name: str, default: int | None = None) -> int:
        """Spreadsheets write 1,024, 1024.0 and 1.024e+03."""
        text = self.cells.get(name, "")
        if name not in self.cells and default is not None:
            return default
        if _IN_THOUSANDS.fullmatch(text):
            if len(text) < 8 and text.endswith((".000", ",000")[: 1 + self.has_decimal_comma]):
                raise LineError(f"{name} is '{text}', which may mean thousands or a fraction")
            text = re.sub("[^0-9]", "", text)
        elif not text.isdigit() and _DECIMAL.fullmatch(text):
            value = Fraction(text.replace(",", "."))
            text = str(value) if value.denominator == 1 else text
        return whole_number(text, name)

    def size(self, name: str, default: int | None = None) -> int | str:
        return "?" if self.cells.get(name) == "?" else self.number(name, default)

    def calls(self) -> int:
        return call_count(self.number("calls", 1))

    def epilogue(self) -> list[str]:
        steps = re.split(r"[\s+,;]+", self.cells.get("epilogue", ""))
        return [self.flag("bias"), *(step for step in steps if step != "none")]


def shape_reader(columns: Set[str]) -> Callable[[Row], str] | None:
    """What spells the shape of each row, if these are the columns of a table of shapes."""
    if columns >= {"m", "n", "k1", "k2"} or columns >= {"queries", "keys", "head"}:
        return _attention
    if "c" in columns and columns & {"f", "k"} and columns & {"w", "ow"}:
        return _conv
    if columns >= {"m", "n", "k"}:
        return _gemm
    return _whole_shape if "shape" in columns else None


def _whole_shape(row: Row) -> str:
    if ":" not in (shape := row.word("shape")):
        raise LineError(f"'{shape}' is not a shape such as gemm:512x1536x384")
    return shape


def _gemm(row: Row) -> str:
    if row.cells.keys() & {"transa", "transb", "lda", "ldb", "ldc", "beta"}:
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
    words = row.dtype("dtype"), row.word("layout"), *row.epilogue()
    return spell("gemm", sizes, *words, rhs=row.dtype("rhs"), out=row.dtype("out"))


def _attention(row: Row) -> str:
    """Q is [batch, m, k1], K is [batch, k2, k1] and V is [batch, k2, n]."""
    names = ("m", "k2", "k1") if "k1" in row.cells else ("queries", "keys", "head")
    if "k1" in row.cells and row.number("n") != row.number("k1"):
        raise LineError("its values and its keys have heads of different sizes")
    batch = row.number("batch", 1) * row.number("heads", 1)
    mask = row.cells.get("mask", "").removeprefix("none")
    words = row.dtype("dtype"), mask, row.flag("causal")
    return spell("attention", (batch, *map(row.size, names)), *words, group=row.number("group", 1))


def _conv(row: Row) -> str:
    axes = [axis for axis in _AXES if row.cells.keys() & {axis, f"o{axis}"}]
    kernel = [row.number(f"k{axis}" if f"k{axis}" in row.cells else "kernel") for axis in axes]
    pad, stride, dilation = (
        [row.number(name + axis, row.number(name, int(name != "pad"))) for axis in axes]
        for name in _AXIS_SETTINGS
    )
    spans = [
        (taps - 1) * gap + 1 - 2 * p for taps, gap, p in zip(kernel, dilation, pad, strict=True)
    ]
    image = [_input_size(row, *each) for each in zip(axes, spans, stride, strict=True)]
    return spell(
        "conv",
        (row.size("n" if "n" in row.cells else "batch", 1), *image, row.number("c")),
        *(row.dtype("dtype"), row.word("layout"), row.word("direction"), *row.epilogue()),
        filters=row.number("f" if "f" in row.cells else "k"),
        kernel=kernel,
        pad=pad,
        stride=stride,
        dilation=dilation,
        groups=row.number("groups", 1),
        rhs=row.dtype("rhs"),
        out=row.dtype("out"),
    )


def _input_size(row: Row, axis: str, span: int, stride: int) -> int:
    """If only the output is given, the least that gives it. One output takes `span` inputs."""
    if f"o{axis}" not in row.cells:
        return row.number(axis)
    if (outputs := row.number(f"o{axis}")) < 1:
        raise LineError(f"o{axis} must be at least 1")
    least = (outputs - 1) * stride + span
    size = row.number(axis, least)
    if not least <= size < least + stride:
        raise LineError(f"with its kernel, stride and padding, {axis} does not give o{axis}")
    return size
