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
from tuner.measure.benchmark import Benchmark, BenchmarkSize
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.measurer import Measurer
from tuner.measure.reference import Checks
from tuner.program.dispatch import Case
from tuner.results.timings import SizeResult, Timings
from tuner.stats.gain import NOISE, Gain
from tuner.stats.interleave import alternating

_FIRST_ROUNDS = 3  # enough where the kernel looks no slower
_JUDGING_ROUNDS = 9  # the fewest whose interval leaves out one stray round
_OTHER_LAUNCHES = 3  # of each kernel in a race, to verify it and to size its rounds


class OtherSizes(ExitStack):
    """Test data is drawn when it is first needed, and lasts for the `with` block."""

    def __init__(self, measurer: Measurer, checks: Checks) -> None:
        super().__init__()
        self._measurer, self._checks = measurer, checks
        self._resized = functools.cache(lambda benchmark: list(self._resize(benchmark)))

    def race(
        self, benchmark: Benchmark, worker: DeviceWorker, kernel: Kernel
    ) -> tuple[SizeResult, ...] | Failure:
        """It verifies the kernel at each size too."""
        results = []
        for resized in self._resized(benchmark):
            for rounds in (_FIRST_ROUNDS, _JUDGING_ROUNDS):
                if isinstance(raced := resized.race(worker, kernel, alternating(rounds)), Failure):
                    return raced
                if NOISE * (gain := Gain.of(raced)).speedup >= 1:
                    break
            operands, is_slower = resized.sizes[0].case.scalars, NOISE * gain.high < 1
            results.append(SizeResult(operands, Timings.of(gain), is_slower))
        return tuple(results)

    def _resize(self, benchmark: Benchmark) -> Iterator[Benchmark]:
        """Nobody asked for these sizes, so one that cannot be judged is left out."""
        tuned_for = {case.scalars for case in benchmark.dispatch.cases}
        for case in benchmark.dispatch.other_cases:
            if case.scalars not in tuned_for and (size := self._time_default(benchmark, case)):
                yield replace(benchmark, sizes=(size,), awkward=())

    def _time_default(self, benchmark: Benchmark, case: Case) -> BenchmarkSize | None:
        runner, dispatch = self._measurer.runner, replace(benchmark.dispatch, cases=(case,))
        binary, exactly_as = benchmark.default.binary, benchmark.sizes[0].workload.exactly_as
        try:
            drawn = self.enter_context(self._measurer.draw(dispatch, self._checks, awkward=False))
            workload = replace(drawn.workloads[0], exactly_as=exactly_as)
            self.enter_context(runner.unloading([workload]))
            time = runner.run(lambda worker: worker.measure(workload, binary, samples=0))
        except (UntunableError, DispatchError):
            return None
        return None if isinstance(time, Failure) else BenchmarkSize(case, workload, time.time_us)


def seconds_at_other_sizes(benchmarks: Sequence[Benchmark], tuned_share: float) -> float:
    """What they are expected to add to the finals, if the leader harms none."""
    total = 0.0
    for benchmark in benchmarks:
        others, own = benchmark.dispatch.other_cases, benchmark.dispatch.cases
        default_s = sum(size.default_us for size in benchmark.sizes) / 1e6
        race_s = (_FIRST_ROUNDS + _OTHER_LAUNCHES) * default_s * (1 + tuned_share)
        scale = sum(case.work for case in others) / sum(case.work for case in own)
        total += scale * (benchmark.reference_s + race_s)
    return total
