"""Streams a file line by line, and hands each statement to the reader of its format."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TextIO, TypeVar

from tuner.errors import InputError
from tuner.inputs.shape_files import shell
from tuner.inputs.shape_files.fields import LineError, Reader
from tuner.inputs.shape_files.formats import Statement, find_statements
from tuner.inputs.shape_files.table import Header, is_blank_row
from tuner.inputs.shape_files.tally import Additions, CallTally, Count

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

MAX_LINE_CHARACTERS = 65_536
_MOST_TITLE_LINES = 10
_UNKNOWN = LineError(
    "it is not a shape, a known tool's command, or a row of a table with sizes, such as m, n and k"
)
# A terminal's colours, and the byte order marks between files that were joined.
_UNSEEN = re.compile(r"\x1b\[[0-9;]*[mK]|\N{BYTE ORDER MARK}")
# What no title has: sizes such as 8x8, 8,8,8 or 8 8 8, or a flag or a size's name with a number.
_SIZES = re.compile(
    r"\dx\d{1,20}(?:x\d|\b)|\d(?:[,;\s]\s?\d{1,20}){2}(?![:\d])"
    r"|\s[-\N{EN DASH}]{1,2}\w{1,40}[\s=]\d|\b[mnk]\s?[=:]\s?\d",
    re.IGNORECASE,
)
# What the tools write besides calls.
_VALIDATOR = re.compile(r"""[\s"']*validator["'\s,;|]""", re.IGNORECASE)
_CHATTER = re.compile(r"MIOpen\(\w+\): (?!Command)|[\w-]+-bench INFO", re.IGNORECASE)
# As `uniq -c` writes it: in 7 columns by GNU's, and in 4 by BSD's.
_COUNTED = re.compile(r"(?=[ 0-9]{7} \S| [ 0-9]{3} \S) *[1-9][0-9]* (?=[^\s\d])")
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"000000000")
_HEX_ALIKE = bytes.maketrans(b"abcdef", b"000000")
_IDENTIFIER = re.compile(b"0[0a-f-]{7,}")  # such as a pointer, or a request's ID


class Scanner:
    """A log repeats a few statements, among text that varies in little but its digits.

    So each pattern of line is searched once, and each statement is parsed once.
    """

    def __init__(self, tally: CallTally, cache_bytes: int = 16 * 2**20) -> None:
        self._tally = tally
        self._variables = shell.Variables()
        self._table: Header | None = None
        self._titles_left = _MOST_TITLE_LINES
        self._statements = _BoundedCache[bytes, list[Statement] | None](cache_bytes)
        self._parsed = _BoundedCache[tuple[Reader, str], Additions | LineError](cache_bytes)

    def scan(self, file: TextIO) -> None:
        for number, line in _numbered_lines(file):
            times = 1
            if line[:1] in " 123456789" and not self._table and (counted := _COUNTED.match(line)):
                times, line = int(counted[0]), line[counted.end() :]
            if self._variables:
                line = self._variables.expand(line)
            table = self._table
            found = self._read_row(table, line, number) if table else self._read(line, number)
            for count, calls in found:
                count.calls += calls * times

    def _read_row(self, table: Header, line: str, number: int) -> Additions:
        """A line that is no good as a row may be something else, such as the next header."""
        cells = table.essentials(line)
        found = self._parse(table.read, cells, number)
        if not isinstance(found, LineError):
            if ignored := table.newly_ignored(line):
                self._tally.note_ignored("columns", ignored, number)
            return found
        is_row = cells and not is_blank_row(line) and not Header.parse(line)
        if is_row and find_statements(line) is None:
            return self._tally.for_fault(found, line, number)
        return self._read(line, number, found)

    def _read(self, line: str, number: int, fault: LineError = _UNKNOWN) -> Additions:
        """`fault` is what is wrong with the line if it is nothing else."""
        if "=" in line and self._variables.assign(line):
            return ()
        if (pattern := line.encode().translate(_DIGITS_ALIKE)) not in self._statements:
            pattern = _IDENTIFIER.sub(lambda found: found[0].translate(_HEX_ALIKE), pattern)
        if pattern not in self._statements:
            statements = _statements_in(line)
            if statements is None and (table := Header.parse(line)):
                self._table, self._titles_left = table, 0
                self._tally.note_ignored("columns", table.ignored, number)
                return ()
            self._statements.keep(pattern, statements, len(line))
        if (statements := self._statements[pattern]) is not None:
            return self._read_statements(statements, line, number)
        if self._titles_left and not _SIZES.search(line):
            self._titles_left -= 1
            return ()
        return self._tally.for_fault(fault, line, number)

    def _read_statements(self, statements: list[Statement], line: str, number: int) -> Additions:
        additions: list[tuple[Count, int]] = []
        for read, span, noise in statements:
            self._titles_left = 0
            text = noise.sub("", line[span]) if noise else line[span]
            found = self._parse(read, text, number)
            if isinstance(found, LineError):
                found = self._tally.for_fault(found, text, number)
            additions += found
        return additions

    def _parse(self, read: Reader, text: str, number: int) -> Additions | LineError:
        if (found := self._parsed.get((read, text))) is None:
            try:
                found = self._tally.for_calls(read(text), number)
            except LineError as error:
                found = LineError(str(error), error.calls)  # without the frames that it holds
            self._parsed.keep((read, text), found, len(text))
        return found


class _BoundedCache(dict[_Key, _Value]):
    """Bounded in bytes, as lines may be long. It forgets everything when it is full."""

    def __init__(self, limit: int) -> None:
        self._limit, self._bytes = limit, 0

    def keep(self, key: _Key, value: _Value, key_bytes: int) -> None:
        if self._bytes > self._limit:
            self.clear()
            self._bytes = 0
        self[key] = value
        self._bytes += key_bytes + 256


def _statements_in(line: str) -> list[Statement] | None:
    """Empty for a line to pass over, and None for a header, a title or a bad line."""
    if _VALIDATOR.match(line):
        return []
    if (statements := find_statements(line)) is not None:
        return statements
    return [] if is_blank_row(line) or shell.is_shell_line(line) or _CHATTER.match(line) else None


def _numbered_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Lines that a backslash joins are one, with the first one's number."""
    first, start = 1, ""  # of the line that has not ended
    for number, text in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line := start + text) > MAX_LINE_CHARACTERS:
            limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters for a line of a shape file"
            raise InputError(f"{file.name}:{first} is longer than {limit}.")
        if "\x1b" in line or not line.isascii():
            line = _UNSEEN.sub("", line)
        if "\\" in text and line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            start = line.rstrip()[:-1] + " "
        else:
            yield first, line.removesuffix("\n")
            first, start = number + 1, ""
    if start:
        yield first, start
