"""Reads a TOML suite: a list of shapes, each perhaps with its calls."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.errors import InputError, suggestion
from tuner.inputs.shape_files.columns import is_label_or_result
from tuner.inputs.shape_files.fields import LineError, Spelled, call_count
from tuner.inputs.shape_files.tally import CallTally
from tuner.system.files import read_text
from tuner.system.shipped import read_toml

OPENING = re.compile(r"""(?im)^[ \t]*(?:["']?shapes["']?[ \t]*=[ \t]*\[|\[\[[ \t]*shapes)""")
_KEYS = ("shape", "calls", "name")


def read_suite(path: Path, tally: CallTally) -> None:
    suite, text = _in_lower_case(read_toml(path)), read_text(path)
    rows = suite.pop("shapes", None)
    if not isinstance(rows, list):
        raise InputError(f"{path} has no list named shapes at its top level.")
    tally.note_ignored("keys", [key for key in suite if not is_label_or_result(key)], 1)
    tables = [_in_lower_case(row) if isinstance(row, dict) else {"shape": row} for row in rows]
    shapes = [str(table.get("shape", "")) for table in tables]
    for table, line in zip(tables, _lines_of(shapes, text), strict=True):
        try:
            additions = tally.for_calls([_call(table)], line)
        except LineError as error:
            additions = tally.for_fault(error, str(table), line)
        for count, calls in additions:
            count.calls += calls


def _call(table: dict[str, object]) -> Spelled:
    for key in table:
        if key not in _KEYS:
            raise LineError(f"'{key}' is not a key of a suite. {suggestion(key, _KEYS)}")
    shape, calls = table.get("shape"), table.get("calls", 1)
    if not isinstance(shape, str):
        raise LineError('an entry needs a shape, as in { shape = "gemm:512x1536x384" }')
    if type(calls) is not int:
        raise LineError(f"calls must be a whole number, but is {calls!r}")
    return Spelled(shape, call_count(calls))


def _in_lower_case(table: dict[str, object]) -> dict[str, object]:
    return {key.lower(): value for key, value in table.items()}


def _lines_of(shapes: Sequence[str], text: str) -> Iterator[int]:
    """TOML's parser keeps no places, so each shape is looked for after the one before it."""
    code, place, line = re.sub("#.*", "", text), 0, 1
    for shape in shapes:
        # The bound keeps the search linear where shapes are written with escapes.
        if (found := code.find(shape, place, place + len(shape) + 4096)) >= 0:
            line += code.count("\n", place, found)
            place = found + len(shape)
        yield line
