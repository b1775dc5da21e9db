"""Lines, tables and progress: styled on a terminal, plain when piped."""

import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import rich.progress
from rich import box
from rich.console import Console
from rich.segment import Segment, Segments
from rich.table import Column, Table

from tuner.cli.exits import discard_output
from tuner.report.check_text import grouped
from tuner.results.progress import Progress, ProgressEvent

_MOST_STYLED_ROWS = 200  # rich takes milliseconds for each
_PLAIN_INTERVAL_S = 10
# A terminal obeys these, and names come from files that anyone may have written.
_CONTROLS = {code: "?" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}


class _Console(Console):
    """Prints users' text as it is, never as markup."""

    def __init__(self, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)

    def print_line(self, text: str) -> None:
        """Never wraps, so that a command can be copied."""
        self.print(Segments([Segment(f"{text.translate(_CONTROLS)}\n")]), soft_wrap=True)

    def on_broken_pipe(self) -> None:
        """The reader, such as `head`, has all that it wants. The work goes on without it."""
        discard_output(self.file)


def print_line(text: str = "", stderr: bool = False) -> None:
    _Console(stderr).print_line(text)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose heading starts with `>` is aligned right."""
    console, headings = _Console(), [column.removeprefix(">") for column in columns]
    cells = [[str(cell).replace("\n", " ").translate(_CONTROLS) for cell in row] for row in rows]
    if console.is_terminal and len(cells) <= _MOST_STYLED_ROWS:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column, heading in zip(columns, headings, strict=True):
            if column.startswith(">"):
                table.add_column(heading, justify="right", no_wrap=True)
            else:
                table.add_column(heading, overflow="fold")
        for row in cells:
            table.add_row(*row)
        console.print(table)
    else:
        widths = (max(map(len, column)) for column in zip(headings, *cells, strict=True))
        form = "  ".join(
            f"{{:{'>' if column.startswith('>') else '<'}{width}}}"
            for column, width in zip(columns, widths, strict=True)
        )
        console.print_line("\n".join(form.format(*row).rstrip() for row in (headings, *cells)))


@contextmanager
def live_progress() -> Iterator[Progress]:
    """On standard error. Without a terminal, a search gives a line now and then."""
    console, printed_at = _Console(stderr=True), time.monotonic()
    display = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(table_column=Column(no_wrap=True)),
        console=console,
        transient=True,
        refresh_per_second=4,
    )
    bar = display.add_task("", total=None)

    def show(event: ProgressEvent) -> None:
        nonlocal printed_at
        if event.kind == "stage":
            display.reset(bar, description="", total=None)
        elif event.kind == "search":
            display.update(bar, description=str(event), completed=event.trials, total=event.limit)
            if console.is_terminal or time.monotonic() < printed_at + _PLAIN_INTERVAL_S:
                return
        console.print_line(event.message if event.kind == "stage" else f"  {event}")
        printed_at = time.monotonic()

    with display if console.is_terminal else nullcontext():
        yield Progress(show)


def print_reasons(lead: str, reasons: Iterable[tuple[str, str]]) -> None:
    """Takes names with their reasons, and gives each reason one line."""
    for line in grouped(reasons):
        print_line(f"{lead} {line}")


def print_how_to_apply(spec: Path, summary: str, flags: Sequence[str], stderr: bool) -> None:
    print_line(f"\nWrote {spec} with {summary}. To use it, give iree-compile these flags:", stderr)
    print_line(f"  {shlex.join(flags)}", stderr)


def count_entries(count: int, rewrites: int = 0) -> str:
    more = f" and {rewrites} rewrite{'s' if rewrites > 1 else ''}" if rewrites else ""
    return f"{count} {'entry' if count == 1 else 'entries'}{more}"


def number(value: float | None, digits: int = 1, unit: str = "") -> str:
    return "-" if value is None else f"{value:,.{digits}f}{unit}"


def ratio(value: float | None) -> str:
    return number(value, 2, "x")


def tflops(value: float | None) -> str:
    return number(value, 1 if (value or 0) >= 10 else 3)


def percent(share: float | None) -> str:
    return number(share and 100 * share, unit="%")


def pairs(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())
