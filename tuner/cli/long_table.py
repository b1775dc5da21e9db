"""Prints a table that may have thousands of rows, for each of which rich takes milliseconds."""

from collections.abc import Iterable, Sequence

from rich.segment import Segment, Segments

from tuner.cli.terminal import console, print_table

_MOST_STYLED_ROWS = 200


def print_long_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A long one comes out as `print_table` would give it to a pipe."""
    rows = list(rows)
    if len(rows) <= _MOST_STYLED_ROWS:
        print_table(columns, rows)
        return
    lines = [[heading.removeprefix(">") for heading in columns], *rows]
    widths = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    form = "  ".join(
        f"{{:{'>' if heading.startswith('>') else '<'}{width}}}"
        for heading, width in zip(columns, widths, strict=True)
    )
    text = "".join(form.format(*line).rstrip() + "\n" for line in lines)
    console().print(Segments([Segment(text)]), soft_wrap=True)
