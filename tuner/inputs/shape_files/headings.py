"""The names that people give to the columns of a table of shapes."""

import re

AXES = "dhw"
AXIS_SETTINGS = {"pad": "padding", "stride": "strides", "dilation": "dilations"}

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
    **{
        axis: f"i{axis} " * (axis != "d") + f"in{axis} {name}" for axis, name in _AXIS_NAMES.items()
    },
    **{f"o{axis}": f"out{axis} out{name}" for axis, name in _AXIS_NAMES.items()},
    **{f"k{axis}": f"kernel{axis} fil{axis} kernel{name}" for axis, name in _AXIS_NAMES.items()},
    **AXIS_SETTINGS,
    **{
        name + axis: f"{name[0]}{axis} {other}{axis} conv{name}{axis} {axis}{name}"
        for name, other in AXIS_SETTINGS.items()
        for axis in AXES
    },
}
_COLUMNS = {each: name for name, others in _SYNONYMS.items() for each in others.split()}
_NOT_IN_A_NAME = str.maketrans("", "", " _-\N{NO-BREAK SPACE}")
_LABEL_OR_RESULT = re.compile(
    # Only some things' names are labels: `dtype_name` is none. And `times` may count calls.
    r"(?:layer|model|kernel|solution|test|case|problem|benchmark)?(?:name|label|id)"
    r"|source|comments?|notes?|description|#|index|tag|layer|model|bandwidth|gb/s|[num]s"
    r"|.*(?:(?:time|latency)(?:[num]s)?|flops?(?:/s)?|speedup)"
)


def column_named(heading: str) -> str:
    """A remark may follow its name, as in `M (tokens)`."""
    name = heading.partition("(")[0].strip().lower()
    name = name if name.startswith("-") else name.translate(_NOT_IN_A_NAME)
    return _COLUMNS.get(name, name)


def is_label_or_result(heading: str) -> bool:
    """Whether a column plainly says nothing of a shape."""
    return bool(_LABEL_OR_RESULT.fullmatch(column_named(heading)))
