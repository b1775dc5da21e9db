"""A run's time, and the user's request to stop."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Budget:
    def __init__(
        self,
        seconds: float | None,
        stop: threading.Event | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._stop, self._clock, self._start = stop, clock, clock()
        self._end = self._start + (seconds or math.inf)
        self.was_signalled = False  # by `interrupt`, and not through `stop`
        self.is_limited = seconds is not None

    @property
    def interrupted(self) -> bool:
        return self.was_signalled or bool(self._stop and self._stop.is_set())

    @property
    def elapsed_s(self) -> float:
        return self._clock() - self._start

    @property
    def remaining_s(self) -> float:
        return self._end - self._clock()

    @property
    def is_spent(self) -> bool:
        return self.interrupted or self.remaining_s <= 0

    @property
    def why_spent(self) -> str:
        return "the run was interrupted" if self.interrupted else "the time ran out"

    def interrupt(self) -> None:
        self.was_signalled = True

    def reserve(self, seconds: float) -> None:
        """Sets time aside for the end of the run, but never most of what is left."""
        self._end -= min(seconds, max(0, self.remaining_s) / 2)

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """A `KeyboardInterrupt` ends the block at once, and leaves the budget spent."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupt()

    @contextmanager
    def holding_back(self, seconds: float) -> Iterator[None]:
        """Within the block, the time runs out this much sooner."""
        self._end -= seconds
        try:
            yield
        finally:
            self._end += seconds

    @contextmanager
    def overtime(self) -> Iterator[None]:
        """Within the block, only an interruption stops the run."""
        end, self._end = self._end, math.inf
        try:
            yield
        finally:
            self._end = end
