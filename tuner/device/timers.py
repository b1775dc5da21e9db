"""Ways to time a kernel without its launch and submission overhead."""

import math
import statistics
import time
from collections.abc import Callable
from typing import Protocol

from tuner.device.cupti import Cupti

_HOST_BATCHES = 3

# Runs a kernel this many times in one submission, and waits.
Launch = Callable[[int], object]


class Timer(Protocol):
    name: str
    # A sample should run for about this long to be trusted.
    sample_us: float

    def time_us(self, launch: Launch, launches: int) -> float:
        """The time of one launch, from a run of several."""


class HostTimer:
    """Host time for a batch of launches, less the time for an empty batch.

    Other processes can only add to a time, so the fastest of a few batches is kept.
    """

    name = "host"
    sample_us = 12_000.0

    def __init__(self) -> None:
        self._overhead_us = math.inf

    def time_us(self, launch: Launch, launches: int) -> float:
        self._overhead_us = min(self._overhead_us, _elapsed_us(launch, 0), _elapsed_us(launch, 0))
        batches = min(_HOST_BATCHES, launches)
        size = math.ceil(launches / batches)
        elapsed = min(_elapsed_us(launch, size) for _ in range(batches))
        return max(elapsed - self._overhead_us, elapsed / 10) / size


class CuptiTimer:
    """The GPU's own timestamps for each kernel, which a busy host cannot disturb."""

    name = "cupti"
    sample_us = 500.0

    def __init__(self, cupti: Cupti) -> None:
        self._cupti = cupti

    def time_us(self, launch: Launch, launches: int) -> float:
        durations = self._cupti.kernel_durations_us(lambda: launch(launches))
        if len(durations) < launches:
            raise RuntimeError(f"CUPTI saw {len(durations)} of {launches} launches")
        return statistics.median(durations[-launches:])


def best_timer(uri: str) -> Timer:
    # IREE's CUDA driver has no profiling of its own.
    cupti = Cupti.start() if uri.startswith("cuda") else None
    return CuptiTimer(cupti) if cupti else HostTimer()


def _elapsed_us(launch: Launch, launches: int) -> float:
    start = time.perf_counter_ns()
    launch(launches)
    return (time.perf_counter_ns() - start) / 1000
