"""Reads a table whose header names its columns."""

import csv
import re
from collections.abc import Sequence
from operator import itemgetter

from tuner.inputs.shape_files.columns import (
    Cells,
    RowReader,
    column_named,
    is_label_or_result,
    row_reader,
)
from tuner.inputs.shape_files.fields import LineError, Spelled

_DELIMITERS = ",;\t|"
_RULE = re.compile(r"[\s,;|:+=\"-]*|```\w*")


class Header:
    """Reads the rows under it."""

    def __init__(self, delimiter: str | None, headings: Sequence[str], reader: RowReader) -> None:
        self._delimiter, self._width = delimiter, len(headings)
        self._spell, known = reader
        names = list(map(column_named, headings))
        places = [place for place, name in enumerate(names) if name in known]
        # The user may think that these describe the shape.
        self.ignored = [
            heading.strip()
            for heading, name in zip(headings, names, strict=True)
            if heading.strip() and name not in known and not is_label_or_result(heading)
        ]
        # Spreadsheets add empty ones. The first may be the index that pandas writes.
        self._unnamed = [at for at, heading in enumerate(headings) if at and not heading.strip()]
        self._least_width = places[-1] + 1
        self._pick = itemgetter(places[0], *places)  # of one place alone, it would give no tuple
        self._names = self._pick(names)

    @staticmethod
    def parse(line: str) -> "Header | None":
        if re.match(r"[\[(\d]", line):  # a log's prefix
            return None
        most_common = max(_DELIMITERS, key=line.count)
        delimiter = most_common if most_common in line else None
        headings = _cells(line, delimiter)
        names = list(map(column_named, headings))
        if not (reader := row_reader({*names})):
            return None
        _, known = reader
        is_sentence = not delimiter and 2 * sum(name in known for name in names) <= len(names)
        return None if is_sentence else Header(delimiter, headings, reader)

    def essentials(self, line: str) -> str:
        """The cells that matter, one to a line, or nothing if this is no row."""
        cells = _cells(line, self._delimiter)
        if len(cells) != self._width and not self._fits(cells):
            return ""
        if cells[0].lstrip().startswith(("#", "//")):
            return ""
        return "\n".join(self._pick(cells))

    def newly_ignored(self, row: str) -> list[str]:
        """The columns with no heading in which this row is the first to have something."""
        cells = _cells(row, self._delimiter) if self._unnamed else []
        filled = [at for at in self._unnamed if at < len(cells) and cells[at].strip()]
        for at in filled:
            self._unnamed.remove(at)
        return [f"number {at + 1} (with no heading)" for at in filled]

    def read(self, essentials: str) -> list[Spelled]:
        if not essentials:
            raise LineError(f"the row does not have the header's {self._width} cells")
        cells: dict[str, str] = {}
        for name, cell in zip(self._names, essentials.lower().split("\n"), strict=True):
            if cells.setdefault(name, cell.strip()) != cell.strip():
                raise LineError(f"two columns give its {name}, and they differ")
        row = Cells(cells, has_decimal_comma=self._delimiter != ",")
        return [Spelled(self._spell(row), row.calls())]

    def _fits(self, cells: Sequence[str]) -> bool:
        """Cells that do not matter may be missing at the end, and empty ones may follow."""
        return len(cells) >= self._least_width and not "".join(cells[self._width :]).strip()


def is_blank_row(line: str) -> bool:
    """Whether it has only empty cells, or is a rule or a fence from Markdown."""
    return bool(_RULE.fullmatch(line))


def _cells(line: str, delimiter: str | None) -> list[str]:
    """With no delimiter, spaces separate them."""
    if '"' not in line:
        return line.split(delimiter)
    return next(csv.reader([line.strip(" ")], delimiter=delimiter or " ", skipinitialspace=True))
