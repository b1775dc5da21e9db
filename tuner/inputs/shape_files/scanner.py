"""Takes a file line by line, and hands each statement to the reader of its format."""

import re
from collections import deque

from tuner.inputs.shape_files import shell
from tuner.inputs.shape_files.formats import Format, Opening, find_statement, statements_from
from tuner.inputs.shape_files.lines import Lines
from tuner.inputs.shape_files.memo import Memo
from tuner.inputs.shape_files.spelling import LineError, Reader
from tuner.inputs.shape_files.table import Table, is_blank_row
from tuner.inputs.shape_files.tally import Additions, Tally

_UNKNOWN = LineError(
    "it is not a shape, a known tool's command, or a row of a table with sizes, such as m, n and k"
)
_MOST_TITLE_LINES = 10
_MOST_OPENINGS = 8
# What no title has: sizes such as 8x8, 8,8,8 or 8 8 8, or a flag or a size's name with a number.
_SIZES = re.compile(
    r"\dx\d{1,20}(?:x\d|\b)|\d(?:[,;\s]\s?\d{1,20}){2}(?![:\d])"
    r"|\s[-\N{EN DASH}]{1,2}\w{1,40}[\s=]\d|\b[mnk]\s?[=:]\s?\d",
    re.IGNORECASE,
)
# What the tools write besides calls.
_VALIDATOR = re.compile(r"""[\s"']*validator["'\s,;|]""", re.IGNORECASE)
_CHATTER = re.compile(r"MIOpen\(\w+\): (?!Command)|[\w-]+-bench INFO", re.IGNORECASE)
_LOG_PREFIX = re.compile(r"[\[(]|\d")
# As `uniq -c` writes it: in 7 columns by GNU's, and in 4 by BSD's.
_COUNTED = re.compile(r"(?=[ 0-9]{7} \S| [ 0-9]{3} \S) *[1-9][0-9]* (?=[^\s\d])")
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"000000000")
_IDENTIFIER = re.compile(b"0[0a-f-]{7,}")


class Scanner:
    """A log repeats a few statements, among text that varies in little but its digits.

    So each piece is parsed once, and most lines are counted after a few look-ups.
    """

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._programs = shell.Programs()
        self._table: Table | None = None
        self._titles_left = _MOST_TITLE_LINES
        self._openings = deque[tuple[str, Format]](maxlen=_MOST_OPENINGS)  # the latest first
        self._prefixes = Memo[bytes, bool]()
        self._rests = Memo[str, Additions]()  # what follows a prefix
        self._statements = Memo[str, Additions]()  # what matters of that
        self._rows = Memo[str, Additions]()
        self._other_lines = Memo[bytes, Additions]()

    def scan(self, lines: Lines) -> None:
        for number, line in lines:
            times = 1
            if line[:1] in " 123456789" and not self._table and (counted := _COUNTED.match(line)):
                times, line = int(counted[0]), line[counted.end() :]
            if "$" in line:
                line = self._programs.expand(line)
            additions, table = self._recall(line), self._table
            if table and (additions is None or table.essentials(line)):  # a row comes first
                additions = self._read_row(table, line, number)
            elif additions is None:
                additions = self._read(line, number)
            for entry, calls in additions:
                entry.calls += calls * times

    def _recall(self, line: str) -> Additions | None:
        for opening, format_ in self._openings:
            start = line.find(opening)
            if start == 0 or (start > 0 and _pattern(line[:start]) in self._prefixes):
                if (known := self._rests.get(rest := line[start:])) is not None:
                    return known
                statement, more = format_.cut(rest)
                if not more and (known := self._statements.get(statement)) is not None:
                    return known
        return None

    def _read_row(self, table: Table, line: str, number: int) -> Additions:
        """A line that is no good as a row may be something else, such as the next header."""
        essentials = table.essentials(line)
        if (known := self._rows.get(essentials)) is None:
            try:
                calls = table.read(essentials)
            except LineError as error:
                is_no_row = not essentials or is_blank_row(line)
                if is_no_row or _table_under(line) or find_statement(line):
                    return self._read(line, number, error)
                return self._tally.entries_for_fault(error, line, number)
            known = self._rows.keep(essentials, self._tally.entries_for(calls, number))
        if ignored := table.newly_ignored(line):
            self._tally.note_ignored("columns", ignored, number)
        return known

    def _read(self, line: str, number: int, fault: LineError = _UNKNOWN) -> Additions:
        """`fault` is what is wrong with the line if it is nothing else."""
        pattern = _pattern(line)
        if (known := self._other_lines.get(pattern)) is not None:
            return known
        if "=" in line and self._programs.note(line):
            return ()
        opening = None if _VALIDATOR.match(line) else find_statement(line)
        if opening and not shell.only_mentions(line[: opening.start]):
            return self._read_statements(line, opening, number)
        if opening or is_blank_row(line) or shell.is_shell_line(line) or _is_chatter(line):
            return self._other_lines.keep(pattern, ())
        if table := _table_under(line):
            self._table, self._rows, self._titles_left = table, Memo(), 0
            self._tally.note_ignored("columns", table.ignored, number)
            return ()
        if self._titles_left and not _SIZES.search(line):
            self._titles_left -= 1
            return ()
        additions = self._tally.entries_for_fault(fault, line, number)
        if self._tally.is_common(fault) and not self._table:
            self._other_lines.keep(pattern, additions)
        return additions

    def _read_statements(self, line: str, opening: Opening, number: int) -> Additions:
        self._titles_left = 0
        self._prefixes.keep(_pattern(line[: opening.start]), True)
        if (opening.text, opening.format) not in self._openings:
            self._openings.appendleft((opening.text, opening.format))
        additions = [
            addition
            for read, statement in statements_from(line, opening)
            for addition in self._read_statement(read, statement, number)
        ]
        return self._rests.keep(line[opening.start :], additions)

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


def _is_chatter(line: str) -> bool:
    return bool(_VALIDATOR.match(line) or _CHATTER.match(line))


def _pattern(text: str) -> bytes:
    """The same for texts that differ only in their digits, or in a pointer or a request's ID."""
    return _IDENTIFIER.sub(b"0", text.encode().translate(_DIGITS_ALIKE))
