"""Consoles and tables: styled on a terminal, plain when piped."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.segment import Segment, Segments
from rich.table import Table

from tuner.cli.streams import discard_output

_UNWRAPPED_WIDTH = 100_000
# A terminal obeys these, and names come from files that anyone may have written.
_CONTROLS = {code: "?" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The reader, such as `head`, has all that it wants. The work goes on without it."""
        discard_output(self.file)


def console(stderr: bool = False) -> Console:
    """Users' text is printed as it is, never read as markup."""
    made = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _UNWRAPPED_WIDTH
    return made


def printable(text: str) -> str:
    return text.translate(_CONTROLS)


def print_line(text: str = "", stderr: bool = False) -> None:
    """Never wraps, so that a command can be copied."""
    console(stderr).print(printable(text), soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A column whose heading starts with `>` is aligned right."""
    out = console()
    table = Table(box=box.SIMPLE_HEAD if out.is_terminal else None, pad_edge=False, show_edge=False)
    for heading in columns:
        if heading.startswith(">"):
            table.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    with out.capture() as captured:
        out.print(table)
    lines = map(str.rstrip, captured.get().splitlines())  # rich pads the last column
    out.print(Segments(Segment(f"{line}\n") for line in lines), soft_wrap=True)


def print_reasons(lead: str, reasons: Iterable[tuple[str, str]]) -> None:
    """Takes names with their reasons, and gives each reason one line."""
    names = defaultdict(list)
    for name, reason in reasons:
        names[reason].append(name)
    for reason, (first, *others) in names.items():
        print_line(f"{lead} {first}{f' and {len(others)} more' if others else ''}: {reason}")


def number(value: float | None, digits: int = 1, unit: str = "") -> str:
    return "-" if value is None else f"{value:,.{digits}f}{unit}"


def percent(share: float | None) -> str:
    return number(share and 100 * share, unit="%")


def pairs(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())
