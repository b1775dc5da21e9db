"""Streams the lines of a text file, however it was saved."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TextIO

from tuner.errors import InputError

MAX_LINE_CHARACTERS = 65_536
# A terminal's colours, and the byte order marks between files that were joined.
_UNSEEN = re.compile(r"\x1b\[[0-9;]*[mK]|\N{BYTE ORDER MARK}")

Lines = Iterator[tuple[int, str]]  # each with its number


def numbered_lines(path: Path, encoding: str) -> Lines:
    """Lines that a backslash joins are one, with the first one's number."""
    try:
        # A log may hold any bytes among the lines that matter.
        with path.open(encoding=encoding, errors="replace") as file:
            yield from _joined(path, file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _joined(path: Path, file: TextIO) -> Lines:
    first, start = 1, ""  # of the line that has not ended
    for number, text in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line := start + text) > MAX_LINE_CHARACTERS:
            limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters"
            raise InputError(f"{path}:{first} is longer than {limit} for a line of a shape file.")
        if "\x1b" in line or not line.isascii():
            line = _UNSEEN.sub("", line)
        if "\\" in text and line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            start = line.rstrip()[:-1] + " "
        else:
            yield first, line.removesuffix("\n")
            first, start = number + 1, ""
    if start:
        yield first, start
