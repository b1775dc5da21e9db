"""Re-measures the best trials against the default, and decides whether one really wins.

A search's fastest trial is partly its luckiest. So the finalists first race for the lead, and the
leader must then beat the default again in fresh rounds, which played no part in choosing it.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.kernels import Kernel
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark, FailedCheckError, repeats_s
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Dispatch, across_sizes
from tuner.results.entry import Entry
from tuner.results.timings import SizeResult, Timings
from tuner.results.trial import Score, Trial
from tuner.stats.difference import Difference
from tuner.stats.gain import Gain

FINALISTS = 8
NOISE = 1.02  # a smaller ratio of two times counts as none
ATTEMPTS = 4
_FALSE_WIN_RATE = 0.01  # over all attempts
_ROUNDS = (7, 21)  # of the heats, and of each attempt to confirm the leader
_FEW_ROUNDS = (2, 9)  # the fewest in which the sign test can pass
_CLEAR_GAIN = 1.5  # on a GPU, far beyond any noise
_SLOW_US = 100_000

# How many finalists there are, and the seconds that one measurement costs beside its kernel.
_USUAL_ON_HOST, _USUAL_ON_DEVICE = (6, 0.02), (3, 0.012)
_COMPILE_S = 1.0

_Rounds = list[list[float]]  # for each round, the time at each size
_RaceAtOtherSizes = Callable[[Benchmark, DeviceWorker, Kernel], tuple[SizeResult, ...] | Failure]


@dataclass(frozen=True)
class NoWin:
    reason: str = "nothing beat the default beyond the noise"


@dataclass(frozen=True)
class Contender:
    trial: Trial
    spec: str
    kernels: Mapping[Benchmark, Kernel]


@dataclass(frozen=True)
class _Lane:
    """A finalist's kernel for one benchmark, with its times and the default's."""

    kernel: Kernel
    default_us: _Rounds = field(default_factory=list)
    tuned_us: _Rounds = field(default_factory=list)
    other_sizes: tuple[SizeResult, ...] = ()

    @property
    def by_size(self) -> list[Gain]:
        sides = (zip(*each, strict=True) for each in (self.default_us, self.tuned_us))
        return [Gain.between(*times) for times in zip(*sides, strict=True)]

    @property
    def gain(self) -> Gain:
        return Gain.between(map(across_sizes, self.default_us), map(across_sizes, self.tuned_us))

    @property
    def is_slower(self) -> bool:
        return self.gain.speedup < 1 or any(NOISE * each.speedup < 1 for each in self.by_size)


@dataclass(frozen=True, eq=False)
class _Entrant:
    trial: Trial
    spec: str
    lanes: dict[Benchmark, _Lane]

    @staticmethod
    def of(contender: Contender) -> "_Entrant":
        lanes = {benchmark: _Lane(kernel) for benchmark, kernel in contender.kernels.items()}
        return _Entrant(contender.trial, contender.spec, lanes)

    def afresh(self) -> "_Entrant":
        lanes = {s: replace(lane, default_us=[], tuned_us=[]) for s, lane in self.lanes.items()}
        return _Entrant(self.trial, self.spec, lanes)

    @property
    def default_us(self) -> list[float]:
        return self._totals(lambda lane: lane.default_us)

    @property
    def tuned_us(self) -> list[float]:
        return self._totals(lambda lane: lane.tuned_us)

    @property
    def speedup(self) -> float:
        return Gain.between(self.default_us, self.tuned_us).speedup

    @property
    def gains(self) -> bool:
        return self.speedup >= NOISE

    @property
    def slowed(self) -> list[str]:
        return [benchmark.dispatch.name for benchmark, lane in self.lanes.items() if lane.is_slower]

    @property
    def harm(self) -> float:
        """Its worst slowdown at a size that it was not tuned for, or 1."""
        sizes = (each for lane in self.lanes.values() for each in lane.other_sizes)
        return max((1 / each.timings.speedup for each in sizes if each.is_slower), default=1)

    def _totals(self, rounds: Callable[[_Lane], _Rounds]) -> list[float]:
        """The time of all the benchmarks' calls together, in each round."""
        weighted = (
            [benchmark.dispatch.calls * across_sizes(times) for times in rounds(lane)]
            for benchmark, lane in self.lanes.items()
        )
        return list(map(sum, zip(*weighted, strict=True)))


class Finals:
    """One entry reaches all the benchmarks, so its config must be right, and no slower, on each."""

    def __init__(
        self,
        measurer: Measurer,
        benchmarks: Sequence[Benchmark],
        seed: int,
        failure_in_model: Callable[[Dispatch, str], Failure | None],
        race_at_other_sizes: _RaceAtOtherSizes = lambda *_: (),
    ) -> None:
        self._race_at_other_sizes = race_at_other_sizes
        self._measurer, self._benchmarks, self._failure_in_model = (
            measurer,
            benchmarks,
            failure_in_model,
        )
        self._worker, self._random = benchmarks[0].timed_on, random.Random(seed)
        self.disqualified: list[tuple[Trial, Failure]] = []

    def decide(self, finalists: Sequence[Trial]) -> Entry | NoWin:
        return self.choose(self._compile(finalists))

    def choose(self, contenders: Sequence[Contender]) -> Entry | NoWin:
        """All on one device. If that fails, nothing that it found counts."""
        earlier = list(self.disqualified)

        def on(worker: DeviceWorker) -> Entry | NoWin:
            self._worker, self.disqualified = worker, list(earlier)
            return self._choose(contenders)

        return self._measurer.run_checked(on)

    def _choose(self, contenders: Sequence[Contender]) -> Entry | NoWin:
        best_us = min((each.trial.time_us or math.inf for each in contenders), default=math.inf)
        heats, final = _rounds(self._benchmarks, best_us / self._benchmarks[0].default_us)
        entrants = self._race(list(map(_Entrant.of, contenders)), heats)
        entrants.sort(key=lambda each: -each.speedup)
        harmful: list[_Entrant] = []
        outcome = self._confirm_first(self._harmless(entrants, harmful), final)
        if not isinstance(outcome, Entry):
            harmful.sort(key=lambda each: each.harm / each.speedup)
            outcome = self._confirm_first(harmful, final) or outcome
        return outcome or (_why_not(entrants[0]) if entrants else NoWin())

    def _harmless(self, entrants: list[_Entrant], harmful: list[_Entrant]) -> Iterator[_Entrant]:
        """Those that slow no size at all. One that slows only other sizes joins `harmful`."""
        for entrant in (each for each in entrants if not each.slowed):
            for benchmark, lane in entrant.lanes.items():
                raced = self._race_at_other_sizes(benchmark, self._worker, lane.kernel)
                if isinstance(raced, Failure):
                    self._disqualify(entrant.trial, benchmark, raced)
                    break
                entrant.lanes[benchmark] = replace(lane, other_sizes=raced)
            else:
                if entrant.harm == 1:
                    yield entrant
                elif entrant.gains:
                    harmful.append(entrant)

    def _confirm_first(self, entrants: Iterable[_Entrant], rounds: int) -> Entry | NoWin | None:
        outcomes = (self._confirm(e.afresh(), rounds) for e in entrants if self._is_sound(e))
        return next(filter(None, outcomes), None)

    def _confirm(self, leader: _Entrant, rounds: int) -> Entry | NoWin | None:
        """Races the default, and again while the lead is unclear. None if the leader fails."""
        for _ in range(ATTEMPTS):
            if not self._race([leader], rounds):
                return None
            if not leader.gains:
                break
            if is_real_gain(leader.default_us, leader.tuned_us) and not leader.slowed:
                lanes = leader.lanes.items()
                return Entry(leader.trial, {s.dispatch: self._score(s, lane) for s, lane in lanes})
        return _why_not(leader)

    def _is_sound(self, entrant: _Entrant) -> bool:
        for benchmark, lane in entrant.lanes.items():
            times_us = [each.tuned_us for each in lane.by_size]
            if failure := (
                self._failure_in_model(benchmark.dispatch, entrant.spec)
                or benchmark.check_awkward_sizes(self._worker, lane.kernel)
                or benchmark.check_repeatable(self._worker, lane.kernel, times_us)
            ):
                self._disqualify(entrant.trial, benchmark, failure)
                return False
        return True

    def _score(self, benchmark: Benchmark, lane: _Lane) -> Score:
        errors = []
        for size in benchmark.sizes:
            binaries = benchmark.default.binary, lane.kernel.binary
            error = self._worker.difference(size.workload, *binaries, 2 * benchmark.timeout_s)
            if isinstance(error, Failure):
                raise DispatchError(f"its winner failed after the finals ({error})")
            errors.append(error)
        sizes = tuple(
            SizeResult(size.case.scalars, Timings(gain.default_us, gain.tuned_us))
            for size, gain in zip(benchmark.sizes, lane.by_size, strict=True)
        )
        gain, error = lane.gain, Difference.worst(errors)
        timings = Timings(gain.default_us, gain.tuned_us)
        return Score(timings, lane.kernel.digest, sizes, lane.other_sizes, error, gain)

    def _compile(self, finalists: Sequence[Trial]) -> list[Contender]:
        problem, measurer, benchmarks = (
            self._benchmarks[0].dispatch.problem,
            self._measurer,
            self._benchmarks,
        )
        specs = [render_spec([SpecEntry(problem, each.config)]) for each in finalists]
        builds = [
            {
                each: measurer.builder.pool.submit(measurer.builder.build, each.harness, spec)
                for each in benchmarks
            }
            for spec in specs
        ]
        contenders = []
        for trial, spec, own in zip(finalists, specs, builds, strict=True):
            # Each is awaited, as none may still be running when the race starts.
            built = {benchmark: build.result() for benchmark, build in own.items()}
            kernels = {
                benchmark: each for benchmark, each in built.items() if isinstance(each, Kernel)
            }
            for benchmark, each in built.items():
                if isinstance(each, Failure):
                    self._disqualify(trial, benchmark, each)
                    break
            else:
                contenders.append(Contender(trial, spec, kernels))
        return contenders

    def _race(self, entrants: list[_Entrant], rounds: int) -> list[_Entrant]:
        """Returns the entrants that were right in every round."""
        for benchmark in self._benchmarks:
            with self._worker.turn:
                for _ in range(rounds):
                    entrants = entrants and self._round(benchmark, entrants)
        return entrants

    def _round(self, benchmark: Benchmark, entrants: list[_Entrant]) -> list[_Entrant]:
        """Each kernel runs in turn, in a new order every time, so that drift touches all alike."""
        results = {
            each: self._time(benchmark, each.lanes[benchmark].kernel if each else benchmark.default)
            for each in self._random.sample([None, *entrants], len(entrants) + 1)
        }
        default = results[None]
        if isinstance(default, Failure):
            workloads = [each.workload for each in benchmark.sizes]
            failure = Failure(default.cause, f"in the finals, {default.detail}")
            raise FailedCheckError(benchmark.dispatch, benchmark.default, workloads, failure)
        for entrant in entrants:
            result = results[entrant]
            if isinstance(result, Failure):
                self._disqualify(entrant.trial, benchmark, result)
            else:
                entrant.lanes[benchmark].default_us.append(default)
                entrant.lanes[benchmark].tuned_us.append(result)
        return [each for each in entrants if not isinstance(results[each], Failure)]

    def _time(self, benchmark: Benchmark, kernel: Kernel) -> list[float] | Failure:
        result = benchmark.measure(self._worker, kernel, samples=1)
        return result if isinstance(result, Failure) else [each.time_us for each in result]

    def _disqualify(self, trial: Trial, benchmark: Benchmark, failure: Failure) -> None:
        detail = f"in the finals, on {benchmark.dispatch.name}: {failure.detail}"
        self.disqualified.append((trial, Failure(failure.cause, detail)))


def is_real_gain(default_us: Sequence[float], tuned_us: Sequence[float]) -> bool:
    """A sign test on paired rounds. It assumes nothing about the shape of the noise."""
    pairs = list(zip(default_us, tuned_us, strict=True))
    losses = sum(before < NOISE * after for before, after in pairs)
    by_chance = sum(math.comb(len(pairs), fewer) for fewer in range(losses + 1)) / 2 ** len(pairs)
    return bool(by_chance <= _FALSE_WIN_RATE / ATTEMPTS)


def expected_seconds(
    measurer: Measurer, benchmarks: Sequence[Benchmark], tuned_share: float
) -> float:
    """What the finals add to a run, if the finalists take this share of the default's time."""
    heats, final = _rounds(benchmarks, tuned_share)
    finalists, sample_s = _USUAL_ON_DEVICE if measurer.runner.policy.overlaps else _USUAL_ON_HOST
    total = len(benchmarks) * finalists * _COMPILE_S / measurer.builder.jobs
    total += benchmarks[0].reference_s / measurer.reference.workers
    device_s = 0.0
    for size in (size for each in benchmarks for size in each.sizes):
        default_s = 2 * size.default_us / 1e6  # once to verify it, and once to time it
        device_s += (heats + final) * (sample_s + default_s)
        device_s += (heats * finalists + final) * (sample_s + default_s * tuned_share)
        device_s += repeats_s(default_s * tuned_share)
    return total + device_s / (
        len(measurer.runner.workers) if measurer.runner.policy.overlaps else 1
    )


def _rounds(benchmarks: Sequence[Benchmark], tuned_share: float) -> tuple[int, int]:
    """`tuned_share` must not come from the rounds themselves."""
    is_clear = tuned_share * _CLEAR_GAIN < 1 and not benchmarks[0].timed_on.device.is_cpu
    slowest_us = max(size.default_us for benchmark in benchmarks for size in benchmark.sizes)
    return _FEW_ROUNDS if slowest_us > _SLOW_US or is_clear else _ROUNDS


def _why_not(leader: _Entrant) -> NoWin:
    if leader.gains and leader.slowed:
        where = "at some size" if len(leader.lanes) == 1 else "which its entry would reach"
        return NoWin(f"the best config slows {leader.slowed[0]}, {where}")
    return NoWin()
