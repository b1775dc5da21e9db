"""Finds the statements in a line, and tells their formats by how they open."""

import re
from typing import NamedTuple

from tuner.inputs.shape_files.blas import read_bench, read_profile, read_trace, read_tunable_op
from tuner.inputs.shape_files.ck_profiler import read_ck_profiler
from tuner.inputs.shape_files.fields import Reader, Spelled
from tuner.inputs.shape_files.miopen import read_miopen
from tuner.inputs.shape_files.shell import only_mentions
from tuner.shapes import SHAPE_KINDS


class Format(NamedTuple):
    opening: str  # a pattern, for any letter case
    read: Reader
    # Its first group is the statement, and the next one may follow its match. A shell command ends
    # at a separator or a comment.
    extent: str = r"((?:[<>]&|&>|(?!\s#)[^;|&])*+)"
    noise: re.Pattern[str] | None = None  # what differs between calls of one shape


class Statement(NamedTuple):
    read: Reader
    span: slice
    noise: re.Pattern[str] | None  # None if it has none


def _read_shape(text: str) -> list[Spelled]:
    return [Spelled(text.strip(" \t\"',;"))]


_KIND = f"(?:{'|'.join(SHAPE_KINDS)})"
_THEN = r"""(?:\.exe)?["']?\s+"""
_UP_TO_A_COMMENT = "([^#]*).*"
_TWO_CELLS = r"""([^\s,;|"']*[\s,;|"']*[^\s,;|"']*).*"""
_OTHER_MIOPEN_OPS = r"(?:\w{0,12}norm|pool|activ|softmax|reduce|dropout|tensorop|lrn|rnn|cbainfer)"
# These may stand anywhere in a line, after a log's prefix or a path.
_ANYWHERE = (
    Format(
        rf"miopendriver{_THEN}(?=[\w$]\S*\s+[-$])|(?:conv|gemm)(?:b?fp\d+|int\d)?\s+(?=-\D)",
        read_miopen,
    ),
    Format(
        rf"(?:hipblaslt|rocblas)-bench{_THEN}(?=[-$])|\$\{{?\w+\}}?{_THEN}(?=-\D)",
        read_bench,
        noise=re.compile(r" --solution_index[ =]-?[0-9]+(?!\S)"),
    ),
    Format(
        rf"ckprofiler{_THEN}(?=[\w$]\S*\s+[\d$])|(?:batched_|grouped_)?(?:gemm|conv)\w{{0,40}}(?=(?:\s+\d+){{8}})",
        read_ck_profiler,
    ),
    Format(r"[a-z]{0,20}tunableop_", read_tunable_op, _TWO_CELLS),
    Format(r"""\{\s*["']?(?:rocblas_)?function["']?\s*:""", read_profile, r"([^}]*\}?)"),
    Format(rf"{_KIND}:(?=[\d?]+x)", _read_shape, _UP_TO_A_COMMENT),
    Format(r"rocblas_\w+\s*[,;]", read_trace, "(.*)", noise=re.compile("0[xX][0-9a-fA-F]+")),
)
_FIRST_IN_LINE = (
    Format(rf"{_KIND}\s*:(?!\s+[a-z])", _read_shape, _UP_TO_A_COMMENT),
    Format(rf"{_OTHER_MIOPEN_OPS}\w*\s+(?=-)", read_miopen),
    Format(r"(?=(?:-\S+\s+(?:[^-\s]\S*\s+)?){0,40}?-m\s+\d)(?=.*\s-k\s+\d)-\w?", read_bench),
)
# A search for a few words is several times quicker than one for the patterns.
_HINTS = ("blas", "miopendriver", "ckprofiler", "function", "$", *SHAPE_KINDS)


def _any_of(before: str, formats: tuple[Format, ...]) -> re.Pattern[str]:
    choices = "|".join(f"({format_.opening})" for format_ in formats)
    return re.compile(f"{before}(?:{choices})", re.IGNORECASE)


_AT_START = _any_of(r"""[\s"']*""", _FIRST_IN_LINE)
_WITHIN = _any_of(r"(?<![\w-])", _ANYWHERE)


def find_statements(line: str) -> list[Statement] | None:
    """None if the line names no tool. Those that it only mentions are left out."""
    statements, position = list[Statement](), 0
    while opening := _find_opening(line, position):
        (_, read, extent, noise), start = opening
        if only_mentions(line[position:start]):
            return statements
        found = re.compile(extent).match(line, start)
        assert found  # every part of such a pattern may be empty
        noise = noise if noise and noise.search(found[1]) else None
        statements.append(Statement(read, slice(*found.span(1)), noise))
        position = found.end()
    return statements or None


def _find_opening(line: str, position: int) -> tuple[Format, int] | None:
    formats: tuple[Format, ...] = _FIRST_IN_LINE
    found = _AT_START.match(line, position)
    if not found and any(map(line[position:].lower().__contains__, _HINTS)):
        formats, found = _ANYWHERE, _WITHIN.search(line, position)
    if not (found and found.lastindex):
        return None
    return formats[found.lastindex - 1], found.start(found.lastindex)
