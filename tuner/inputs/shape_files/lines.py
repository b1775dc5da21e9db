"""Streams the lines of a text file, however it was saved."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from tuner.errors import InputError

MAX_LINE_CHARACTERS = 65_536
_CHUNK_CHARACTERS = 2**16


def numbered_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Lines that a backslash joins are one, with the first one's number."""
    try:
        # A log may hold any bytes, among the lines that matter.
        with path.open(encoding=encoding, errors="replace") as file:
            start, joined = 0, ""
            for number, line in enumerate(_lines(file), start=1):
                if joined:
                    number, line, joined = start, joined + line, ""
                if len(line) > MAX_LINE_CHARACTERS:
                    raise _too_long(path, number)
                if "\\" in line and _goes_on(line):
                    start, joined = number, line.rstrip()[:-1] + " "
                else:
                    yield number, line
            if joined:
                yield start, joined
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _lines(file: TextIO) -> Iterator[str]:
    """It gives up on a line that is too long, so as not to hold it all."""
    last = ""
    while len(last) <= MAX_LINE_CHARACTERS and (chunk := file.read(_CHUNK_CHARACTERS)):
        # Files that were joined have byte order marks inside.
        *lines, last = (last + chunk.replace("\N{BYTE ORDER MARK}", "")).split("\n")
        yield from lines
    yield last


def _goes_on(line: str) -> bool:
    return line.rstrip().endswith("\\") and not line.lstrip().startswith("#")


def _too_long(path: Path, number: int) -> InputError:
    limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters"
    return InputError(f"{path}:{number} is longer than {limit} for a line of a shape file.")
