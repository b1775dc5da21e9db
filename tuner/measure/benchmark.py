"""A dispatch whose default has been compiled, found right, and timed."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.compiler.kernels import Kernel
from tuner.device.bench import Bench
from tuner.device.workload import KernelTime, Workload
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.measure.device_worker import USUAL_SAMPLES, DeviceWorker
from tuner.program.dispatch import Case, Dispatch, across_sizes
from tuner.stats.difference import Difference
from tuner.stats.gain import Rounds

_LEAST_RUN_TIMEOUT_S = 10
_RUN_TIMEOUT_IN_DEFAULTS = 12
_REPEATS = (5, 200)  # the fewest and the most runs that must give the same bits
_REPEATS_US = 250_000  # between those, as many as the kernel does in this time
_REPEAT_S = 0.001  # beside the kernel's own time


class FailedCheckError(DispatchError):
    """A benchmark's default failed on one of these workloads. Whose fault that is, is open."""

    def __init__(
        self, dispatch: Dispatch, kernel: Kernel, workloads: Sequence[Workload], failure: Failure
    ) -> None:
        super().__init__(f"failed its check ({failure})")
        self.dispatch, self.kernel, self.workloads = dispatch, kernel, workloads
        self.failure = failure


@dataclass(frozen=True)
class Fixtures:
    """Inputs and the outputs that they should give: at each size, and then at awkward ones."""

    dispatch: Dispatch
    workloads: Sequence[Workload]
    is_exact: bool
    reference_s: float  # what drawing them again takes, without the awkward ones


@dataclass(frozen=True, eq=False)
class BenchmarkSize:
    case: Case
    workload: Workload
    default_us: float


@dataclass(frozen=True, eq=False)
class Benchmark:
    dispatch: Dispatch
    harness: str
    default: Kernel
    sizes: tuple[BenchmarkSize, ...]
    timed_on: DeviceWorker
    awkward: tuple[Workload, ...] = ()
    reference_s: float = 0.0

    @property
    def default_us(self) -> float:
        return across_sizes([size.default_us for size in self.sizes])

    @property
    def slowest_us(self) -> float:
        return max(size.default_us for size in self.sizes)

    @property
    def timeout_s(self) -> float:
        """A kernel that takes longer than this to verify and time counts as hung."""
        return _LEAST_RUN_TIMEOUT_S + _RUN_TIMEOUT_IN_DEFAULTS * self.slowest_us / 1e6

    def measure(
        self,
        worker: DeviceWorker,
        kernel: Kernel,
        cutoffs_us: Sequence[float] | None = None,
        samples: int = USUAL_SAMPLES,
    ) -> list[KernelTime] | Failure:
        """Verifies and times a kernel at each size. A lone sample is one of a race's rounds."""
        times = []
        for size, cutoff in zip(self.sizes, cutoffs_us or itertools.repeat(math.inf), strict=False):
            limits = self.timeout_s, cutoff, samples, size.default_us if samples == 1 else None
            result = worker.measure(size.workload, kernel.binary, *limits)
            if isinstance(result, Failure):
                return _at(size.workload, result)
            times.append(result)
        return times

    def sample(self, worker: DeviceWorker, kernel: Kernel) -> list[float] | Failure:
        """A kernel's time at each size, in one round of a race."""
        times = self.measure(worker, kernel, samples=1)
        return times if isinstance(times, Failure) else [time.time_us for time in times]

    def race(self, worker: DeviceWorker, kernel: Kernel, swaps: Sequence[bool]) -> Rounds | Failure:
        """Verifies a kernel, and times it and the default in quick turns. A swap puts it first."""
        binaries, by_size = (self.default.binary, kernel.binary), []
        timeout_s = self.timeout_s + _RUN_TIMEOUT_IN_DEFAULTS * self.slowest_us / 1e6 * len(swaps)
        for size in self.sizes:
            rounds = worker.race(size.workload, binaries, timeout_s, swaps)
            if isinstance(rounds, Failure):
                return _at(size.workload, rounds)
            by_size.append(rounds)
        return [
            (across_sizes([us for us, _ in pairs]), across_sizes([us for _, us in pairs]))
            for pairs in zip(*by_size, strict=True)
        ]

    def difference(self, worker: DeviceWorker, kernel: Kernel) -> Difference | Failure:
        """The worst at any size, from the default's output."""
        binaries, differences = (self.default.binary, kernel.binary), []
        for size in self.sizes:
            found = worker.call(size.workload, 2 * self.timeout_s, Bench.difference, *binaries)
            if isinstance(found, Failure):
                return found
            differences.append(found)
        return Difference.worst(differences)

    def check_awkward_sizes(self, worker: DeviceWorker, kernel: Kernel) -> Failure | None:
        for workload in self.awkward:
            result = worker.measure(workload, kernel.binary, self.timeout_s, samples=0)
            if isinstance(result, Failure):
                return _at(workload, result)
        return None

    def check_repeatable(
        self, worker: DeviceWorker, kernel: Kernel, times_us: Sequence[float]
    ) -> Failure | None:
        """Pipelined kernels can race. `times_us` are the kernel's, at each size."""
        least, most = _REPEATS
        for size, time_us in zip(self.sizes, times_us, strict=True):
            runs = max(least, min(most // len(self.sizes), int(_REPEATS_US / time_us)))
            timeout_s = self.timeout_s * least
            if failure := worker.check_repeatable(size.workload, kernel.binary, timeout_s, runs):
                return failure
        return None


def repeats_s(kernel_s: float) -> float:
    """About what `check_repeatable` takes at one size."""
    return min(_REPEATS_US / 1e6, _REPEATS[1] * (kernel_s + _REPEAT_S))


def _at(workload: Workload, failure: Failure) -> Failure:
    sizes = ", ".join(map(str, workload.scalars))
    return Failure(failure.cause, f"at sizes {sizes}, {failure.detail}") if sizes else failure
