"""Shows a run's progress on standard error: live on a terminal, a line now and then otherwise."""

import time

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from tuner.cli.terminal import console, number
from tuner.results.run import DispatchResult

_PLAIN_INTERVAL_S = 10


class LiveProgress:
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._display = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(table_column=Column(no_wrap=True)),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self._display.add_task("", total=None)
        self._last_line = time.monotonic()

    def __enter__(self) -> "LiveProgress":
        self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._display.stop()

    def stage(self, text: str) -> None:
        self._print(text)
        self._display.reset(self._task, description="", total=None)

    def searching(self, trials: int, limit: int | None, speedup: float) -> None:
        text = f"{trials}{f'/{limit}' if limit else ''} trials, about {speedup:.2f}x so far"
        self._display.update(self._task, description=text, completed=trials, total=limit)
        if not self._console.is_terminal and time.monotonic() - self._last_line > _PLAIN_INTERVAL_S:
            self._print(f"  {text}")

    def finished(self, result: DispatchResult) -> None:
        detail = result.reason or number(result.speedup, 2, "x")
        self._print(f"  {result.name}: {result.verdict}, {detail}")

    def _print(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)
        self._last_line = time.monotonic()
