"""Takes a file line by line, and hands each statement to the reader of its format."""

import re
from collections import deque

from tuner.inputs.shape_files import shell
from tuner.inputs.shape_files.formats import Opening, find_statement, statements_from
from tuner.inputs.shape_files.memo import Memo
from tuner.inputs.shape_files.spelling import LineError, Reader
from tuner.inputs.shape_files.table import Table, is_blank_row
from tuner.inputs.shape_files.tally import Additions, Entry, Tally

_UNKNOWN = LineError(
    "it is not a shape, a known tool's command, or a row of a table with sizes, such as m, n and k"
)
_MOST_TITLE_LINES = 10
# What no title has: sizes such as 8x8x8 or 8,8,8, or a flag with a number.
_SIZES = re.compile(
    r"\dx\d{1,20}x\d|:\d{1,20}x\d|\s--?\w{1,40}\s\d|\d(?:[,;\t]\s?\d{1,20}){2}", re.I
)
# What the tools write besides calls.
_VALIDATOR = re.compile(r"""[\s"']*validator["'\s,;|]""", re.IGNORECASE)
_CHATTER = re.compile(r"MIOpen\(\w+\): |[\w-]+-bench INFO", re.IGNORECASE)
_LOG_PREFIX = re.compile(r"[\[(]|\d")


class Scanner:
    """A log repeats a few statements after prefixes that differ in their digits alone.

    So a line with a known prefix and a known rest is counted without being parsed.
    """

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._programs = shell.Programs()
        self._openings = deque[str](maxlen=4)
        self._prefixes = Memo[bool]()
        self._rests = Memo[Additions]()
        self._statements = Memo[Additions]()
        self._table: Table | None = None
        self._rows = Memo[Additions]()
        self._titles_left = _MOST_TITLE_LINES

    def scan(self, number: int, line: str) -> None:
        if "$" in line:
            line = self._programs.expand(line)
        for opening in self._openings:
            start = line.find(opening)
            known = self._rests.get(line[start:]) if start >= 0 else None
            if known is not None and _without_digits(line[:start]) in self._prefixes:
                break
        else:
            known = self._read_row(self._table, line, number) if self._table else None
            known = self._read(line, number, _UNKNOWN) if known is None else known
        for entry, calls in known:
            entry.calls += calls

    def _read_row(self, table: Table, line: str, number: int) -> Additions | None:
        """A line that is no good as a row may yet be something else, such as the next header."""
        if line.lstrip(' \t"').startswith(("#", "//")):
            return None
        essentials = table.essentials(line)
        if (known := self._rows.get(essentials)) is not None:
            return known
        if _table_under(line):
            return None
        try:
            calls = table.read(essentials)
        except LineError as error:
            return self._read(line, number, error)
        return self._rows.keep(essentials, self._tally.entries_for(calls, number))

    def _read(self, line: str, number: int, otherwise: LineError) -> Additions:
        if ("=" in line and self._programs.note(line)) or _VALIDATOR.match(line):
            return ()
        if opening := find_statement(line):
            return self._read_statements(line, opening, number)
        if is_blank_row(line) or shell.is_shell_line(line) or _CHATTER.match(line):
            return ()
        if table := _table_under(line):
            self._table, self._rows, self._titles_left = table, Memo(), 0
            return ()
        if self._titles_left and not _SIZES.search(line):
            self._titles_left -= 1
            return ()
        return self._tally.entries_for_fault(otherwise, line, number)

    def _read_statements(self, line: str, opening: Opening, number: int) -> Additions:
        prefix, rest = line[: opening.start], line[opening.start :]
        if (pattern := _without_digits(prefix)) not in self._prefixes:
            if shell.only_mentions(prefix):
                return ()
            self._prefixes.keep(pattern, True)
        if opening.text not in self._openings:
            self._openings.appendleft(opening.text)
        self._titles_left = 0
        if (known := self._rests.get(rest)) is not None:
            return known
        additions: list[tuple[Entry, int]] = []
        for read, statement in statements_from(line, opening):
            additions += self._read_statement(read, statement, number)
        return self._rests.keep(rest, additions)

    def _read_statement(self, read: Reader, text: str, line: int) -> Additions:
        if (known := self._statements.get(text)) is None:
            try:
                known = self._tally.entries_for(read(text), line)
            except LineError as error:
                known = self._tally.entries_for_fault(error, text, line)
            self._statements.keep(text, known)
        return known


def _table_under(line: str) -> Table | None:
    return None if _LOG_PREFIX.match(line) else Table.headed_by(line)


def _without_digits(text: str) -> str:
    return text.encode().translate(None, b"0123456789").decode()
