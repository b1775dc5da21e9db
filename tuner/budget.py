"""Shares a run's time among its searches, and carries the user's request to stop."""

import math
import time
from collections.abc import Callable


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self._start = time.monotonic()
        self._end = self._start + (seconds or math.inf)
        self._finals_s = 1.0
        self.interrupted = False

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._start

    @property
    def is_spent(self) -> bool:
        return self.interrupted or time.monotonic() >= self._end

    @property
    def why_spent(self) -> str:
        return "the run was interrupted" if self.interrupted else "the time ran out"

    def reserve(self, seconds: float) -> None:
        """Sets time aside for the end of the run, but never most of what is left."""
        self._end -= min(seconds, max(0, self._end - time.monotonic()) / 2)

    def finals_took(self, seconds: float) -> None:
        self._finals_s = seconds

    def next_share(self, searches_left: int) -> Callable[[], bool]:
        """Says when the search that starts now should give way to its finals."""
        now = time.monotonic()
        share_s = (self._end - now) / searches_left
        end = now + max(share_s - self._finals_s, share_s / 2)
        return lambda: time.monotonic() >= end
