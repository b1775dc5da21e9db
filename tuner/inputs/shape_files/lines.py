"""Streams the lines of a text file, however it was saved."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tuner.errors import InputError

MAX_LINE_CHARACTERS = 65_536
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")

Lines = Iterable[tuple[int, str]]  # each with its number


def blocks_of_lines(path: Path, encoding: str) -> Iterator[Lines]:
    """Lines that a backslash joins are one, with the first one's number.

    Whatever can be done for a whole block is, since a log may have millions of lines.
    """
    number, last, pending = 1, "", list[tuple[int, str]]()
    for chunk in _chunks(path, encoding):
        text = _as_seen(last + chunk)
        *lines, last = text.split("\n")
        _check_length(path, number, lines[0] if lines else last)  # no other outgrows a chunk
        block = enumerate(lines, number)
        yield _joined(path, block, pending) if pending or "\\" in text else block
        number += len(lines)
    yield _joined(path, [(number, last), (number + 1, "")], pending)


def _chunks(path: Path, encoding: str) -> Iterator[str]:
    try:
        # A log may hold any bytes among the lines that matter.
        with path.open(encoding=encoding, errors="replace") as file:
            while chunk := file.read(MAX_LINE_CHARACTERS):
                yield chunk
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _as_seen(text: str) -> str:
    """Without a terminal's colours, or the byte order marks between files that were joined."""
    text = text.replace("\N{BYTE ORDER MARK}", "")
    return _COLOUR.sub("", text) if "\x1b" in text else text


def _joined(path: Path, lines: Lines, pending: list[tuple[int, str]]) -> Lines:
    """`pending` holds a line that has not ended, from one block to the next."""
    for number, line in lines:
        if pending:
            number, start = pending.pop()
            _check_length(path, number, line := start + line)
        if line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            pending.append((number, line.rstrip()[:-1] + " "))
        else:
            yield number, line


def _check_length(path: Path, number: int, line: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters"
        raise InputError(f"{path}:{number} is longer than {limit} for a line of a shape file.")
