"""Reads the files in which other tools keep shapes, telling their formats by their content.

Each reader spells a line as the command line would, and `parse_shape` has the last word.
"""

from pathlib import Path

from tuner.errors import InputError
from tuner.inputs.shape_files.lines import numbered_lines
from tuner.inputs.shape_files.scanner import Scanner
from tuner.inputs.shape_files.suite import is_suite, read_suite
from tuner.inputs.shape_files.tally import Tally
from tuner.inputs.wanted import BadLine, WantedShape, first_reasons
from tuner.system.files import marked_encoding, read_head

MAX_FILE_BYTES = 2 * 2**30
_HEAD_BYTES = 2**16


def read_shape_file(path: Path) -> list[WantedShape | BadLine]:
    """Each shape comes once, with all its calls."""
    tally = _count(path)
    shapes = [
        WantedShape(shape, each.calls, f"{path}:{each.line}", str(path))
        for shape, each in tally.shapes.items()
    ]
    bad = [BadLine(f"{path}:{each.line}", reason, each.calls) for reason, each in tally.faults]
    if not shapes and bad:
        reasons = first_reasons([(each.where, each.reason) for each in bad])
        raise InputError(f"Nothing in {path} can be tuned:{reasons}")
    if not shapes:
        raise InputError(
            f"{path} is not a model (.mlir, .mlirbc or .onnx), and has no shapes, no commands of a "
            "known tool and no rows under a header with sizes, such as m, n and k."
        )
    return [*shapes, *bad]


def _count(path: Path) -> Tally:
    head = read_head(path, _HEAD_BYTES, MAX_FILE_BYTES)
    encoding = marked_encoding(head) or "utf-8"
    text, tally = head.decode(encoding, errors="replace"), Tally(path)
    if not head:
        raise InputError(f"{path} is empty.")
    if "\0" in text:
        raise InputError(f"{path} is a binary file, and not a model or UTF-8 or UTF-16 text.")
    if is_suite(text.replace("\r", "\n")):
        read_suite(path, tally)
    else:
        Scanner(tally).scan(numbered_lines(path, encoding))
    return tally
