"""Tells the formats apart, by how a statement of each one opens."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tuner.inputs.shape_files.blas_bench import read_bench, without_solution_index
from tuner.inputs.shape_files.blas_logs import (
    first_entry,
    read_profile,
    read_trace,
    without_pointers,
)
from tuner.inputs.shape_files.ck_profiler import read_ck_profiler
from tuner.inputs.shape_files.miopen import read_miopen
from tuner.inputs.shape_files.shell import first_command, only_mentions
from tuner.inputs.shape_files.spelling import Call, Reader
from tuner.inputs.shape_files.tunable_op import read_tunable_op, without_solution
from tuner.shapes import SHAPE_KINDS


class Format(NamedTuple):
    opening: str  # a pattern, for any letter case
    read: Reader
    # Gives what matters of the statement, and what is left of the line.
    cut: Callable[[str], tuple[str, str]] = first_command


class Opening(NamedTuple):
    format: Format
    start: int
    text: str


def _read_shape(text: str) -> list[Call]:
    return [Call(text)]


def _shape_alone(line: str) -> tuple[str, str]:
    return line.partition("#")[0].strip(" \t\"',;"), ""


_KIND = f"(?:{'|'.join(SHAPE_KINDS)})"
_THEN = r"""(?:\.exe)?["']?\s+"""
_FIRST = r"""^[\s"']*"""
_OTHER_MIOPEN_OPS = r"(?:\w{0,12}norm|pool|activ|softmax|reduce|dropout|tensorop|lrn|rnn|cbainfer)"
# These may stand anywhere in a line, after a log's prefix or a path.
_ANYWHERE = (
    Format(
        rf"miopendriver{_THEN}(?=[\w$]\S*\s+[-$])|(?:conv|gemm)(?:b?fp16|int8|b?fp8)?\s+(?=-\D)",
        read_miopen,
    ),
    Format(
        rf"(?:hipblaslt|rocblas)-bench{_THEN}(?=[-$])|\$\{{?\w+\}}?{_THEN}(?=-\D)",
        read_bench,
        without_solution_index,
    ),
    Format(
        rf"ckprofiler{_THEN}(?=[\w$]\S*\s+[\d$])|(?:batched_|grouped_)?(?:gemm|conv)\w{{0,40}}(?=(?:\s+\d+){{8}})",
        read_ck_profiler,
    ),
    Format(r"[a-z]{0,20}tunableop_", read_tunable_op, without_solution),
    Format(r"""\{\s*["']?(?:rocblas_)?function["']?\s*:""", read_profile, first_entry),
    Format(rf"{_KIND}:(?=[\d?]+x)", _read_shape, _shape_alone),
    Format(r"rocblas_\w+\s*[,;]", read_trace, without_pointers),
)
_FIRST_IN_LINE = (
    Format(rf"{_KIND}\s*:(?!\s+[a-z])", _read_shape, _shape_alone),
    Format(rf"{_OTHER_MIOPEN_OPS}\w*\s+(?=-)", read_miopen),
    Format(r"(?=(?:-\S+\s+(?:[^-\s]\S*\s+)?){0,40}?-m\s+\d)(?=.*\s-k\s+\d)-\w?", read_bench),
)
# A search for a few words is several times quicker than one for the patterns.
_HINTS = ("blas", "miopendriver", "ckprofiler", "function", "$", *SHAPE_KINDS)


def _any_of(before: str, formats: tuple[Format, ...]) -> re.Pattern[str]:
    choices = "|".join(f"({each.opening})" for each in formats)
    return re.compile(f"{before}(?:{choices})", re.IGNORECASE)


_AT_START = _any_of(_FIRST, _FIRST_IN_LINE)
_WITHIN = _any_of(r"(?<![\w-])", _ANYWHERE)


def find_statement(line: str) -> Opening | None:
    formats: tuple[Format, ...] = _FIRST_IN_LINE
    found = _AT_START.match(line)
    if not found and any(map(line.lower().__contains__, _HINTS)):
        formats, found = _ANYWHERE, _WITHIN.search(line)
    if not (found and found.lastindex):
        return None
    return Opening(
        formats[found.lastindex - 1], found.start(found.lastindex), found[found.lastindex]
    )


def statements_from(line: str, first: Opening) -> Iterator[tuple[Reader, str]]:
    """A shell's line may have several commands."""
    found: Opening | None = first
    while found:
        statement, line = found.format.cut(line[found.start :])
        yield found.format.read, statement
        found = find_statement(line) if line else None
        if found and only_mentions(line[: found.start]):
            return
