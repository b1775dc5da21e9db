"""Times a search's kernels on any device, against the default on that same device."""

import operator
import time
from collections.abc import Callable, Sequence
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
class _Drift:
    slowdowns: Sequence[float]  # at each size, of the default here against its first time
    holds_until: float


class Calibration:
    """Its times are on the scale of the benchmark's `default_us`. Any thread may call it."""

    def __init__(
        self, benchmark: Benchmark, runner: Runner, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._benchmark, self._runner, self._clock = benchmark, runner, clock
        self._drifts = {benchmark.timed_on: _Drift([1] * len(benchmark.sizes), clock() + RECHECK_S)}

    def measure(self, kernel: Kernel, cutoffs_us: Sequence[float]) -> list[KernelTime] | Failure:
        """Verifies it first. It fails only on a device where the default still passes."""

        def on(worker: DeviceWorker) -> list[KernelTime] | Failure:
            with worker.turn:
                slowdowns = self._slowdowns(worker)
                scaled_us = list(map(operator.mul, cutoffs_us, slowdowns))
                failure = self._benchmark.check_awkward_sizes(worker, kernel)
                result = failure or self._benchmark.measure(worker, kernel, scaled_us)
                if isinstance(result, Failure):
                    if result.cause is not Cause.INEXACT:
                        self._read(worker)
                    return result
            pairs = zip(result, slowdowns, strict=True)
            return [replace(own, time_us=own.time_us / slowdown) for own, slowdown in pairs]

        return self._runner.run(on, kernel.node)

    def _slowdowns(self, worker: DeviceWorker) -> Sequence[float]:
        known, start = self._drifts.get(worker), self._clock()
        if known and start < known.holds_until:
            return known.slowdowns
        slowdowns = self._read(worker)
        interval_s = max(RECHECK_S, _RECHECK_IN_READINGS * (self._clock() - start))
        if known:
            slowdowns = self._confirmed(worker, known.slowdowns, slowdowns)
        self._drifts[worker] = _Drift(slowdowns, self._clock() + interval_s)
        return slowdowns

    def _confirmed(
        self, worker: DeviceWorker, before: Sequence[float], reading: Sequence[float]
    ) -> Sequence[float]:
        """The old slowdowns stay unless several readings differ from them. Noise only adds."""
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
        times = self._benchmark.measure(worker, self._benchmark.default)
        if isinstance(times, Failure):
            raise DeviceError(f"its default no longer passes on {worker.device.name} ({times})")
        pairs = zip(times, self._benchmark.sizes, strict=True)
        return [own.time_us / size.default_us for own, size in pairs]
