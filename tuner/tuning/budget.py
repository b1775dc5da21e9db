"""A run's time, and the user's request to stop."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self._start = time.monotonic()
        self._end = self._start + (seconds or math.inf)
        self.is_limited = seconds is not None
        self.interrupted = False

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._start

    @property
    def remaining_s(self) -> float:
        return self._end - time.monotonic()

    @property
    def is_spent(self) -> bool:
        return self.interrupted or self.remaining_s <= 0

    @property
    def why_spent(self) -> str:
        return "the run was interrupted" if self.interrupted else "the time ran out"

    def reserve(self, seconds: float) -> None:
        """Sets time aside for the end of the run, but never most of what is left."""
        self._end -= min(seconds, max(0, self.remaining_s) / 2)

    @contextmanager
    def overtime(self) -> Iterator[None]:
        """Within the block, only an interruption stops the run."""
        end, self._end = self._end, math.inf
        try:
            yield
        finally:
            self._end = end

    @contextmanager
    def holding_back(self, seconds: float) -> Iterator[None]:
        """Within the block, the time runs out this much sooner."""
        self._end -= seconds
        try:
            yield
        finally:
            self._end += seconds
