"""Reads the files in which other tools keep shapes, telling their formats by their content.

Each reader spells a line as the command line would, and `parse_shape` has the last word.
"""

from pathlib import Path

from tuner.errors import InputError
from tuner.inputs.shape_files import suite
from tuner.inputs.shape_files.scanner import Scanner
from tuner.inputs.shape_files.tally import CallTally
from tuner.inputs.wanted import BadLine, WantedShape, first_reasons
from tuner.system.files import open_text

MAX_FILE_BYTES = 2 * 2**30
_HEAD_CHARACTERS = 2**16


def read_shape_file(path: Path) -> list[WantedShape | BadLine]:
    """Each shape comes once, with all its calls."""
    tally = CallTally(path)
    # A log may hold any bytes among the lines that matter.
    with open_text(path, MAX_FILE_BYTES, errors="replace") as file:
        if "\0" in (head := file.read(_HEAD_CHARACTERS)):
            raise InputError(f"{path} is a binary file, and not a model or UTF-8 or UTF-16 text.")
        if suite.OPENING.search(head):
            suite.read_suite(path, tally)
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
