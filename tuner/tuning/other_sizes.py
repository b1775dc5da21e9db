"""Races a dynamic dispatch's finalist at sizes that it was not tuned for.

Its entry matches at any size, and tiles that suit 512 rows can be twice as slow at 31.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from candidates.errors import UntunableError
from tuner.compiler.kernels import Kernel
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark, Sized
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.measurer import DEFAULT_RUN_TIMEOUT_S, Measurer
from tuner.measure.reference import Checks
from tuner.program.dispatch import Case
from tuner.results.timings import SizeResult, Timings
from tuner.stats.gain import Gain
from tuner.tuning.finals import NOISE

_FIRST_ROUNDS = 3  # enough where the kernel looks no slower
_JUDGING_ROUNDS = 9  # the fewest whose interval leaves out one stray round
_OTHER_LAUNCHES = 3  # of each kernel in a race, to verify it and to size its rounds


class OtherSizes:
    """Test data is drawn when it is first needed, and lasts for the `with` block."""

    def __init__(self, measurer: Measurer, checks: Checks) -> None:
        self._measurer, self._checks, self._test_data = measurer, checks, ExitStack()
        self._resized = functools.cache(lambda benchmark: list(self._resize(benchmark)))

    def __enter__(self) -> "OtherSizes":
        return self

    def __exit__(self, *_: object) -> None:
        self._test_data.close()

    def race(
        self, benchmark: Benchmark, worker: DeviceWorker, kernel: Kernel
    ) -> tuple[SizeResult, ...] | Failure:
        """It verifies the kernel at each size too."""
        results = []
        for resized in self._resized(benchmark):
            gain = _gain(resized, worker, kernel, _FIRST_ROUNDS)
            if isinstance(gain, Gain) and NOISE * gain.speedup < 1:
                gain = _gain(resized, worker, kernel, _JUDGING_ROUNDS)
            if isinstance(gain, Failure):
                return gain
            operands, is_slower = resized.sizes[0].case.scalars, NOISE * gain.high < 1
            results.append(SizeResult(operands, Timings(gain.default_us, gain.tuned_us), is_slower))
        return tuple(results)

    def _resize(self, benchmark: Benchmark) -> Iterator[Benchmark]:
        """Nobody asked for these sizes, so one that cannot be judged is left out."""
        tuned_for = {case.scalars for case in benchmark.dispatch.cases}
        for case in benchmark.dispatch.other_cases:
            if case.scalars not in tuned_for and (size := self._sized(benchmark, case)):
                yield replace(benchmark, sizes=(size,), awkward=())

    def _sized(self, benchmark: Benchmark, case: Case) -> Sized | None:
        measurer, dispatch = self._measurer, replace(benchmark.dispatch, cases=(case,))
        try:
            drawn = self._test_data.enter_context(
                measurer.draw(dispatch, self._checks, awkward=False)
            )
            workload = replace(
                drawn.workloads[0], exactly_as=benchmark.sizes[0].workload.exactly_as
            )
            self._test_data.enter_context(measurer.runner.unloading([workload]))
            binary = benchmark.default.binary
            timing = measurer.runner.run(
                lambda worker: worker.measure(workload, binary, DEFAULT_RUN_TIMEOUT_S, samples=0)
            )
        except (UntunableError, DispatchError):
            return None
        return None if isinstance(timing, Failure) else Sized(case, workload, timing.time_us)


def seconds_at_other_sizes(benchmarks: Sequence[Benchmark], tuned_share: float) -> float:
    """What they are expected to add to the finals, if the leader harms none."""
    total = 0.0
    for benchmark in benchmarks:
        others, own = benchmark.dispatch.other_cases, benchmark.dispatch.cases
        default_s = sum(each.default_us for each in benchmark.sizes) / 1e6
        race_s = (_FIRST_ROUNDS + _OTHER_LAUNCHES) * default_s * (1 + tuned_share)
        scale = sum(each.work for each in others) / sum(each.work for each in own)
        total += scale * (benchmark.reference_s + race_s)
    return total


def _gain(
    benchmark: Benchmark, worker: DeviceWorker, kernel: Kernel, rounds: int
) -> Gain | Failure:
    raced = benchmark.race(worker, kernel, [each % 2 == 1 for each in range(rounds)])
    return raced if isinstance(raced, Failure) else Gain.of(raced)
