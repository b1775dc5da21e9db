"""Ways to time a kernel without its launch and submission overhead."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from tuner.device.cupti import Cupti, Span

_HOST_BATCHES = 3
_MAX_LAUNCHES = 1500
_NO_CUPTI = (
    "CUPTI was not found, so each time includes about 3 us of launch gap. "
    "For exact times, install nvidia-cuda-cupti-cu12."
)

# Runs a kernel, or a library's call, this many times in a row, and waits.
Launch = Callable[[int], object]


@dataclass(frozen=True)
class Submission:
    """Launches from one of IREE's command buffers. A model has the same gaps between kernels."""

    launch: Launch

    def __call__(self, launches: int) -> object:
        return self.launch(launches)


class Timer(Protocol):
    name: str
    # A sample should run for about this long to be trusted.
    sample_us: float

    def time_us(self, launch: Launch, launches: int, batches: int = _HOST_BATCHES) -> float:
        """The time of one launch, from a run of several, which a timer may cut into batches."""


class HostTimer:
    """Host time for a batch of launches, less the time for an empty batch.

    Other processes can only add to a time, so the fastest of a few batches is kept.
    """

    name = "host"
    sample_us = 12_000.0

    def __init__(self, clock_ns: Callable[[], int] = time.perf_counter_ns) -> None:
        self._clock_ns = clock_ns
        # By the kind of launch, because IREE's submission and a library's call differ in cost.
        self._overheads_us: dict[type, float] = {}

    def time_us(self, launch: Launch, launches: int, batches: int = _HOST_BATCHES) -> float:
        least_us = self._overheads_us.get(type(launch), math.inf)
        overhead_us = min(least_us, self._batch_us(launch, 0), self._batch_us(launch, 0))
        self._overheads_us[type(launch)] = overhead_us
        batches = min(batches, launches)
        size = math.ceil(launches / batches)
        elapsed = min(self._batch_us(launch, size) for _ in range(batches))
        return max(elapsed - overhead_us, elapsed / 10) / size

    def _batch_us(self, launch: Launch, launches: int) -> float:
        start = self._clock_ns()
        launch(launches)
        return (self._clock_ns() - start) / 1000


class CuptiTimer:
    """The GPU's own timestamps for each kernel, which a busy host cannot disturb.

    A launch may run several kernels. In a `Submission`, its time is from the first one's start to
    the last one's end. Gaps in which the GPU waits for the host do not count: those of a library's
    call, which come from Python, and those of any first launch.
    """

    name = "cupti"
    sample_us = 500.0

    def __init__(self, cupti: Cupti) -> None:
        self._cupti = cupti

    def time_us(self, launch: Launch, launches: int, batches: int = _HOST_BATCHES) -> float:
        spans = self._cupti.kernel_spans_ns(lambda: launch(launches))
        kernels, stray = divmod(len(spans), launches)
        if stray or not kernels:
            raise RuntimeError(f"CUPTI saw {len(spans)} kernels in {launches} launches")
        host_bound = kernels if isinstance(launch, Submission) else len(spans)
        spans = [*_without_gaps(spans[:host_bound]), *spans[host_bound:]]
        starts = range(0, len(spans), kernels)
        return statistics.median(_elapsed_ns(spans[at : at + kernels]) for at in starts) / 1000


def _elapsed_ns(spans: Sequence[Span]) -> int:
    return max(end for _, end in spans) - spans[0][0]


def _without_gaps(spans: Sequence[Span]) -> list[Span]:
    """A library's kernel may start early and wait for the one before. That time counts once."""
    packed, busy_until, clock = [], 0, 0
    for start, end in spans:
        duration = max(0, end - max(start, busy_until))
        packed.append((clock, clock + duration))
        busy_until, clock = max(busy_until, end), clock + duration
    return packed


def best_timer(uri: str) -> Timer:
    # IREE's CUDA driver has no profiling of its own.
    cupti = Cupti.start() if uri.startswith("cuda") else None
    return CuptiTimer(cupti) if cupti else HostTimer()


def timer_warning(uri: str, timer_name: str) -> str | None:
    return _NO_CUPTI if uri.startswith("cuda") and timer_name == HostTimer.name else None


def take_sample(
    timer: Timer, launch: Launch, estimate_us: float, rival_us: float | None = None
) -> float:
    """Times as many launches as fill one of the timer's samples.

    The fastest of more batches is faster, so a kernel gets only as many as its rival has room for.
    """
    launches = _launches(timer.sample_us, estimate_us)
    if rival_us is None:
        return timer.time_us(launch, launches)
    batches = min(_HOST_BATCHES, _launches(timer.sample_us, rival_us))
    return timer.time_us(launch, max(launches, batches), batches)


def take_batch(timer: Timer, launch: Launch, estimate_us: float) -> float:
    """One batch alone. Against noise, many of these tell more than a few samples do."""
    return timer.time_us(launch, _launches(timer.sample_us / _HOST_BATCHES, estimate_us), batches=1)


def _launches(duration_us: float, estimate_us: float) -> int:
    return min(math.ceil(duration_us / estimate_us), _MAX_LAUNCHES)
