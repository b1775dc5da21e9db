"""Counts the calls of a file's shapes, and the lines that cannot be tuned."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.errors import InputError
from tuner.inputs.shape_files.fields import LineError, Spelled
from tuner.shapes import SHAPE_KINDS, Shape, parse_shape

MAX_SHAPES = 20_000
MAX_FAULTS = 10_000
LINES_FOR_EACH_REASON = 100
_LONGEST_REASON = 300
_NAMES_IN_A_REMARK = 6


@dataclass(slots=True)
class Count:
    line: int  # the first that has it
    calls: int = 0


# What one line adds to each of some counts.
Additions = Sequence[tuple[Count, int]]


class CallTally:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.shapes: dict[Shape, Count] = {}
        self._faults: dict[tuple[str, int | None], Count] = {}
        self._lines_with = Counter[str]()

    @property
    def faults(self) -> list[tuple[str, Count]]:
        """Each with its reason."""
        return [
            (reason if text is not None else f"{reason} (with all later such lines)", count)
            for (reason, text), count in self._faults.items()
        ]

    def for_calls(self, calls: Iterable[Spelled], line: int) -> Additions:
        additions: list[tuple[Count, int]] = []
        for text, times, remarks in calls:
            try:
                additions.append((self.shapes.setdefault(_parsed(text), Count(line)), times))
            except LineError as error:
                additions += self.for_fault(LineError(str(error), times), text, line)
            else:
                for remark in remarks:
                    self._remark(remark, line)
        self._check(len(self.shapes), MAX_SHAPES, "different shapes", line)
        return additions

    def for_fault(self, error: LineError, text: str, line: int) -> Additions:
        """Repeats of a text share a count. So do all lines with a reason that is very common."""
        reason = printable(str(error))
        key: tuple[str, int | None] = reason, hash(text)
        if key not in self._faults:
            self._lines_with[reason] += 1
            if self._lines_with[reason] > LINES_FOR_EACH_REASON:
                key = reason, None
        if key not in self._faults:
            self._faults[key] = Count(line)
            self._check(len(self._faults), MAX_FAULTS, "different lines that cannot be tuned", line)
        return [(self._faults[key], error.calls)]

    def note_ignored(self, things: str, names: Sequence[str], line: int) -> None:
        """A long list takes several remarks, so that none is cut short."""
        for start in range(0, len(names), _NAMES_IN_A_REMARK):
            some = ", ".join(names[start : start + _NAMES_IN_A_REMARK])
            self._remark(f"these {things} are not known, and are ignored: {some}", line)

    def _remark(self, remark: str, line: int) -> None:
        """It is reported once, like a line that cannot be tuned, and stands for no call."""
        self.for_fault(LineError(remark), "", line)

    def _check(self, count: int, limit: int, things: str, line: int) -> None:
        if count > limit:
            raise InputError(
                f"{self._path} passes the limit of {limit:,} {things} at line {line:,}. Split it."
            )


def printable(text: str) -> str:
    """A file's text may be very long, or hold codes that a terminal would obey."""
    if len(text) > _LONGEST_REASON:
        text = f"{text[: _LONGEST_REASON // 2]} ... {text[-_LONGEST_REASON // 2 :]}"
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _parsed(text: str) -> Shape:
    if text.partition(":")[0].strip().lower() not in SHAPE_KINDS:
        raise LineError(f"'{text}' is not a shape such as gemm:512x1536x384")
    try:
        return parse_shape(text)
    except InputError as error:  # its cause has the reason, without a text that the file lacks
        raise LineError(str(error.__cause__ or error).removesuffix(".")) from error
