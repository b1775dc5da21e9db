"""Reads the files in which other tools keep shapes, telling their formats by their content.

Each reader spells a line as the command line would, and `parse_shape` has the last word.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.errors import InputError, suggestion
from tuner.inputs.shape_files.columns import is_label_or_result
from tuner.inputs.shape_files.fields import LineError, Spelled, call_count
from tuner.inputs.shape_files.scanner import Scanner
from tuner.inputs.shape_files.tally import CallTally
from tuner.inputs.wanted import BadLine, WantedShape, first_reasons
from tuner.system.files import open_text, read_text
from tuner.system.shipped import read_toml

MAX_FILE_BYTES = 2 * 2**30
_HEAD_CHARACTERS = 2**16
_SUITE_OPENING = re.compile(r"""(?im)^[ \t]*(?:["']?shapes["']?[ \t]*=[ \t]*\[|\[\[[ \t]*shapes)""")
_SUITE_KEYS = ("shape", "calls", "name")


def read_shape_file(path: Path) -> list[WantedShape | BadLine]:
    """Each shape comes once, with all its calls."""
    tally = CallTally(path)
    # A log may hold any bytes among the lines that matter.
    with open_text(path, MAX_FILE_BYTES, errors="replace") as file:
        if "\0" in (head := file.read(_HEAD_CHARACTERS)):
            raise InputError(f"{path} is a binary file, and not a model or UTF-8 or UTF-16 text.")
        if _SUITE_OPENING.search(head):
            _read_suite(path, tally)
        else:
            file.seek(0)
            Scanner(tally).scan(file)
    shapes = [
        WantedShape(shape, count.calls, f"{path}:{count.line}", str(path))
        for shape, count in tally.shapes.items()
    ]
    bad = [BadLine(f"{path}:{count.line}", reason, count.calls) for reason, count in tally.faults]
    if not shapes and bad:
        reasons = first_reasons([(line.where, line.reason) for line in bad])
        raise InputError(f"Nothing in {path} can be tuned:{reasons}")
    if not shapes:
        raise InputError(
            f"{path} is not a model (.mlir, .mlirbc or .onnx), and has no shapes, no commands of a "
            "known tool and no rows under a header with sizes, such as m, n and k."
        )
    return [*shapes, *bad]


def _read_suite(path: Path, tally: CallTally) -> None:
    """A TOML list of shapes, each perhaps with its calls."""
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
        if key not in _SUITE_KEYS:
            raise LineError(f"'{key}' is not a key of a suite. {suggestion(key, _SUITE_KEYS)}")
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
