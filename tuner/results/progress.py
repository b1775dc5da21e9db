"""What a command tells whoever is watching."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tuner.results.run import DispatchResult


@dataclass(frozen=True)
class ProgressEvent:
    """A stage or a warning, the state of the search, or one dispatch's result."""

    kind: Literal["stage", "search", "result"]
    message: str
    trials: int = 0  # so far, in a search
    limit: int | None = None  # on those trials

    def __str__(self) -> str:
        return self.message


Listener = Callable[[ProgressEvent], object]


class Progress:
    """Any thread may report. The listener hears one event at a time."""

    def __init__(self, listener: Listener | None = None) -> None:
        self._listener = listener
        self._lock = threading.Lock()

    def stage(self, text: str) -> None:
        self._tell(ProgressEvent("stage", text))

    def searching(self, trials: int, limit: int | None, speedup: float) -> None:
        text = f"trial {trials}{f' of {limit}' if limit else ''}, about {speedup:.2f}x so far"
        self._tell(ProgressEvent("search", text, trials, limit))

    def finished(self, result: DispatchResult) -> None:
        detail = result.reason or f"{result.speedup or 1:.2f}x"
        self._tell(ProgressEvent("result", f"{result.name}: {result.verdict}, {detail}"))

    def _tell(self, event: ProgressEvent) -> None:
        if self._listener:
            with self._lock:
                self._listener(event)
