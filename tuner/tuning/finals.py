"""Re-measures the best trials against the default, and decides whether one really wins.

A search's fastest trial is partly its luckiest. So the finalists first race for the lead, and the
leader must then beat the default again in fresh rounds, which played no part in choosing it.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat

import numpy as np

from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.kernels import Kernel
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark, FailedCheckError, repeats_s
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.measurer import Measurer
from tuner.measure.policy import Policy
from tuner.program.dispatch import Dispatch, across_sizes
from tuner.results.entry import Entry
from tuner.results.timings import SizeResult, Timings
from tuner.results.trial import Score, Trial
from tuner.stats.gain import ATTEMPTS, NOISE, Gain, is_real_gain
from tuner.stats.interleave import interleave, shuffled

FINALISTS = 8
_ROUNDS = (7, 21)  # of the race for the lead, and of each attempt to confirm the leader
_FEW_ROUNDS = (2, 9)  # the fewest in which the sign test can pass
_SLOW_US = 100_000
_COMPILE_S = 1.0

_RaceAtOtherSizes = Callable[[Benchmark, DeviceWorker, Kernel], tuple[SizeResult, ...] | Failure]


@dataclass(frozen=True)
class NoWin:
    reason: str = "nothing beat the default beyond the noise"


@dataclass(frozen=True)
class Contender:
    trial: Trial
    spec: str
    kernels: Mapping[Benchmark, Kernel]


@dataclass
class _Samples:
    """The default's times on a benchmark, and a finalist's: for each round, at each size."""

    default_us: list[list[float]] = field(default_factory=list)
    tuned_us: list[list[float]] = field(default_factory=list)

    @property
    def by_size(self) -> list[Gain]:
        sides = (zip(*rounds, strict=True) for rounds in (self.default_us, self.tuned_us))
        return list(map(Gain.between, *sides))

    @property
    def across_sizes(self) -> list[list[float]]:
        return [list(map(across_sizes, rounds)) for rounds in (self.default_us, self.tuned_us)]

    @property
    def gain(self) -> Gain:
        return Gain.between(*self.across_sizes)

    @property
    def is_slower(self) -> bool:
        return self.gain.speedup < 1 or any(NOISE * gain.speedup < 1 for gain in self.by_size)


@dataclass(frozen=True, eq=False)
class _Finalist:
    contender: Contender
    samples: dict[Benchmark, _Samples] = field(default_factory=lambda: defaultdict(_Samples))
    other_sizes: dict[Benchmark, tuple[SizeResult, ...]] = field(default_factory=dict)

    @property
    def totals_us(self) -> list[list[float]]:
        """The time of all the benchmarks' calls in each round: the default's, and then its own."""
        calls = [benchmark.dispatch.calls for benchmark in self.samples]
        times_us = [samples.across_sizes for samples in self.samples.values()]
        return list(np.tensordot(calls, times_us, axes=1).tolist())

    @property
    def speedup(self) -> float:
        return Gain.between(*self.totals_us).speedup

    @property
    def slowed(self) -> list[str]:
        return [benchmark.dispatch.name for benchmark, own in self.samples.items() if own.is_slower]

    @property
    def worst_speedup(self) -> float:
        """At a size that it was not tuned for and that it slows, or 1."""
        sizes = (size for sizes in self.other_sizes.values() for size in sizes)
        return min((size.timings.speedup for size in sizes if size.is_slower), default=1)


class Finals:
    """One entry reaches all the benchmarks, so its config must be right, and no slower, on each."""

    def __init__(
        self,
        measurer: Measurer,
        benchmarks: Sequence[Benchmark],
        seed: int,
        failure_in_model: Callable[[Dispatch, str], Failure | None] = lambda *_: None,
        race_at_other_sizes: _RaceAtOtherSizes = lambda *_: (),
    ) -> None:
        self._measurer, self._benchmarks = measurer, benchmarks
        self._failure_in_model, self._race_at_other_sizes = failure_in_model, race_at_other_sizes
        self._worker, self._random = benchmarks[0].timed_on, random.Random(seed)
        self.disqualified: list[tuple[Trial, Failure]] = []

    def decide(self, trials: Sequence[Trial]) -> Entry | NoWin:
        return self.choose(list(self._compile(trials)))

    def choose(self, contenders: Sequence[Contender]) -> Entry | NoWin:
        """All on one device. If that fails, nothing that it found counts."""
        earlier = list(self.disqualified)

        def on(worker: DeviceWorker) -> Entry | NoWin:
            self._worker, self.disqualified = worker, list(earlier)
            return self._choose(contenders)

        return self._measurer.run_checked(on)

    def _compile(self, trials: Sequence[Trial]) -> Iterator[Contender]:
        builder, problem = self._measurer.builder, self._benchmarks[0].dispatch.problem
        specs = [render_spec([SpecEntry(problem, trial.config)]) for trial in trials]
        harnesses = [benchmark.harness for benchmark in self._benchmarks]
        builds = [builder.pool.map(builder.build, harnesses, repeat(spec)) for spec in specs]
        # Each is awaited, as none may still be running when the race starts.
        for trial, spec, built in zip(trials, specs, map(list, builds), strict=True):
            kernels = {}
            for benchmark, kernel in zip(self._benchmarks, built, strict=True):
                if isinstance(kernel, Failure):
                    self._disqualify(trial, benchmark, kernel)
                    break
                kernels[benchmark] = kernel
            else:
                yield Contender(trial, spec, kernels)

    def _choose(self, contenders: Sequence[Contender]) -> Entry | NoWin:
        """One that slows a size that it was not tuned for wins only if no other does."""
        best_us = min((own.trial.time_us or math.inf for own in contenders), default=math.inf)
        policy, share = self._measurer.runner.policy, best_us / self._benchmarks[0].default_us
        ranking_rounds, rounds = _rounds(policy, self._benchmarks, share)
        finalists = self._race(list(map(_Finalist, contenders)), ranking_rounds)
        finalists.sort(key=lambda finalist: -finalist.speedup)
        harmful = []

        def harmless() -> Iterator[_Finalist]:
            for finalist in finalists:
                if not finalist.slowed and self._passes_other_sizes(finalist):
                    if finalist.worst_speedup == 1:
                        yield finalist
                    elif finalist.speedup >= NOISE:
                        harmful.append(finalist)

        outcome = self._confirm_first(harmless(), rounds)
        if not isinstance(outcome, Entry):
            harmful.sort(key=lambda finalist: -finalist.worst_speedup * finalist.speedup)
            outcome = self._confirm_first(harmful, rounds) or outcome
        return outcome or (_why_not(finalists[0]) if finalists else NoWin())

    def _passes_other_sizes(self, finalist: _Finalist) -> bool:
        for benchmark, kernel in finalist.contender.kernels.items():
            raced = self._race_at_other_sizes(benchmark, self._worker, kernel)
            if isinstance(raced, Failure):
                self._disqualify(finalist.contender.trial, benchmark, raced)
                return False
            finalist.other_sizes[benchmark] = raced
        return True

    def _confirm_first(self, finalists: Iterable[_Finalist], rounds: int) -> Entry | NoWin | None:
        outcomes = (self._confirm(leader, rounds) for leader in filter(self._is_sound, finalists))
        return next(filter(None, outcomes), None)

    def _confirm(self, finalist: _Finalist, rounds: int) -> Entry | NoWin | None:
        """Races the default afresh, and again while the lead is unclear. None if it fails."""
        leader = replace(finalist, samples=defaultdict(_Samples))
        for _ in range(ATTEMPTS):
            if not self._race([leader], rounds):
                return None
            if leader.speedup < NOISE:
                break
            if is_real_gain(*leader.totals_us) and not leader.slowed:
                scores = {
                    own.dispatch: self._score(leader, own) for own in leader.contender.kernels
                }
                return Entry(leader.contender.trial, scores)
        return _why_not(leader)

    def _is_sound(self, finalist: _Finalist) -> bool:
        for benchmark, kernel in finalist.contender.kernels.items():
            times_us = [gain.tuned_us for gain in finalist.samples[benchmark].by_size]
            if failure := (
                self._failure_in_model(benchmark.dispatch, finalist.contender.spec)
                or benchmark.check_awkward_sizes(self._worker, kernel)
                or benchmark.check_repeatable(self._worker, kernel, times_us)
            ):
                self._disqualify(finalist.contender.trial, benchmark, failure)
                return False
        return True

    def _score(self, winner: _Finalist, benchmark: Benchmark) -> Score:
        kernel, samples = winner.contender.kernels[benchmark], winner.samples[benchmark]
        if isinstance(error := benchmark.difference(self._worker, kernel), Failure):
            raise DispatchError(f"its winner failed after the finals ({error})")
        sizes = tuple(
            SizeResult(size.case.scalars, Timings.of(gain))
            for size, gain in zip(benchmark.sizes, samples.by_size, strict=True)
        )
        gain, other_sizes = samples.gain, winner.other_sizes[benchmark]
        return Score(Timings.of(gain), kernel.digest, sizes, other_sizes, error, gain)

    def _race(self, finalists: list[_Finalist], rounds: int) -> list[_Finalist]:
        """Returns those that were right in every round."""
        for benchmark in self._benchmarks:
            finalists = self._race_on(benchmark, finalists, rounds)
        return finalists

    def _race_on(
        self, benchmark: Benchmark, finalists: list[_Finalist], rounds: int
    ) -> list[_Finalist]:
        def sample(finalist: _Finalist | None) -> list[float] | Failure:
            kernel = finalist.contender.kernels[benchmark] if finalist else benchmark.default
            return benchmark.sample(self._worker, kernel)

        with self._worker.turn:
            race = interleave(
                [None, *finalists],  # None is the default
                sample,
                shuffled(self._random, rounds),
                until=lambda race: None in race.failures or len(race.samples) == 1,
            )
        if failure := race.failures.get(None):
            workloads = [size.workload for size in benchmark.sizes]
            failure = Failure(failure.cause, f"in the finals, {failure.detail}")
            raise FailedCheckError(benchmark.dispatch, benchmark.default, workloads, failure)
        for finalist in finalists:
            if failure := race.failures.get(finalist):
                self._disqualify(finalist.contender.trial, benchmark, failure)
            else:
                finalist.samples[benchmark].default_us += race.samples[None]
                finalist.samples[benchmark].tuned_us += race.samples[finalist]
        return [finalist for finalist in finalists if finalist in race.samples]

    def _disqualify(self, trial: Trial, benchmark: Benchmark, failure: Failure) -> None:
        detail = f"in the finals, on {benchmark.dispatch.name}: {failure.detail}"
        self.disqualified.append((trial, Failure(failure.cause, detail)))


def expected_seconds(measurer: Measurer, benchmarks: Sequence[Benchmark], share: float) -> float:
    """What the finals add to a run, if the finalists take this share of the default's time."""
    policy = measurer.runner.policy
    first, final = _rounds(policy, benchmarks, share)
    total = len(benchmarks) * policy.usual_finalists * _COMPILE_S / measurer.builder.jobs
    total += benchmarks[0].reference_s / measurer.reference.workers
    device_s = 0.0
    for size in (size for benchmark in benchmarks for size in benchmark.sizes):
        default_s = 2 * size.default_us / 1e6  # once to verify it, and once to time it
        device_s += (first + final) * (policy.sample_s + default_s)
        device_s += (first * policy.usual_finalists + final) * (policy.sample_s + default_s * share)
        device_s += repeats_s(default_s * share)
    return total + device_s / (len(measurer.runner.workers) if policy.overlaps else 1)


def _rounds(policy: Policy, benchmarks: Sequence[Benchmark], share: float) -> tuple[int, int]:
    """`share`, of the default's time, must not come from the rounds themselves."""
    slowest_us = max(benchmark.slowest_us for benchmark in benchmarks)
    return _FEW_ROUNDS if slowest_us > _SLOW_US or share * policy.clear_gain < 1 else _ROUNDS


def _why_not(leader: _Finalist) -> NoWin:
    if leader.speedup >= NOISE and leader.slowed:
        where = "at some size" if len(leader.samples) == 1 else "which its entry would reach"
        return NoWin(f"the best config slows {leader.slowed[0]}, {where}")
    return NoWin()
