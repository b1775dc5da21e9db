"""Times a search's kernels on any device, against the default on that same device."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuner.compiler.kernels import Kernel
from tuner.device.workload import KernelTime
from tuner.errors import DeviceError
from tuner.failures import Cause, Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.runner import Runner
from tuner.program.dispatch import across_sizes

RECHECK_S = 5.0
_RECHECK_IN_READINGS = 20  # so that a slow default takes little of a device's time
_READINGS = 3  # that must agree on a drift


@dataclass(frozen=True)
class _Pace:
    slowdowns: Sequence[float]  # at each size, of the default here against its first time
    holds_until: float


class Calibration:
    """Its times are on the scale of the benchmark's `default_us`. Any thread may call it."""

    def __init__(self, benchmark: Benchmark, runner: Runner) -> None:
        self._benchmark, self._runner = benchmark, runner
        self._paces = {
            benchmark.timed_on: _Pace([1.0] * len(benchmark.sizes), time.monotonic() + RECHECK_S)
        }

    def measure(self, kernel: Kernel, cutoffs_us: Sequence[float]) -> list[KernelTime] | Failure:
        """Verifies it first. It fails only on a device where the default still passes."""
        return self._runner.run(lambda each: self._measure(each, kernel, cutoffs_us), kernel.node)

    def _measure(
        self, worker: DeviceWorker, kernel: Kernel, cutoffs_us: Sequence[float]
    ) -> list[KernelTime] | Failure:
        benchmark = self._benchmark
        with worker.turn:
            slowdowns = self._pace(worker).slowdowns
            cutoffs_us = [us * each for us, each in zip(cutoffs_us, slowdowns, strict=True)]
            failure = benchmark.check_awkward_sizes(worker, kernel)
            result = failure or benchmark.measure(worker, kernel, cutoffs_us)
            if isinstance(result, Failure):
                if result.cause is not Cause.INEXACT:
                    self._read(worker)
                return result
        pairs = zip(result, slowdowns, strict=True)
        return [replace(timing, time_us=timing.time_us / each) for timing, each in pairs]

    def _pace(self, worker: DeviceWorker) -> _Pace:
        known, start = self._paces.get(worker), time.monotonic()
        if known and start < known.holds_until:
            return known
        slowdowns = self._read(worker)
        interval_s = max(RECHECK_S, _RECHECK_IN_READINGS * (time.monotonic() - start))
        if known:
            slowdowns = self._followed(worker, known.slowdowns, slowdowns)
        self._paces[worker] = pace = _Pace(slowdowns, time.monotonic() + interval_s)
        return pace

    def _followed(
        self, worker: DeviceWorker, before: Sequence[float], reading: Sequence[float]
    ) -> Sequence[float]:
        """The old slowdowns stand unless several readings have left them. Noise only adds."""
        limit = self._runner.policy.drift
        for taken in range(1, _READINGS + 1):
            change = across_sizes(reading) / across_sizes(before)
            if 1 / limit <= change <= limit:
                return before
            if taken < _READINGS:
                reading = list(map(min, reading, self._read(worker)))
        self._runner.note_drift(worker, change)
        return reading

    def _read(self, worker: DeviceWorker) -> Sequence[float]:
        benchmark = self._benchmark
        timings = benchmark.measure(worker, benchmark.default)
        if isinstance(timings, Failure):
            raise DeviceError(f"its default no longer passes on {worker.device.name} ({timings})")
        pairs = zip(timings, benchmark.sizes, strict=True)
        return [timing.time_us / size.default_us for timing, size in pairs]
