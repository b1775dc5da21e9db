"""Re-measures the best trials against the default, and decides whether one really wins.

A search's fastest trial is partly its luckiest. So the finalists first race for the lead, and the
leader must then beat the default again in fresh rounds, which played no part in choosing it.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from candidates.spec import SpecEntry, render_spec
from tuner.device.runner import DeviceRunner
from tuner.difference import Difference
from tuner.dispatch import Dispatch, across_sizes
from tuner.entry import Entry
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.gain import Gain
from tuner.kernels import Kernel
from tuner.lab import Lab
from tuner.subject import FailedCheckError, Subject, repeats_s
from tuner.trial import OtherSize, Standing, Trial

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
_RaceAtOtherSizes = Callable[[Subject, DeviceRunner, Kernel], tuple[OtherSize, ...] | Failure]


@dataclass(frozen=True)
class NoWin:
    reason: str = "nothing beat the default beyond the noise"


@dataclass(frozen=True)
class Contender:
    trial: Trial
    spec: str
    kernels: Mapping[Subject, Kernel]


@dataclass(frozen=True)
class _Lane:
    """A finalist's kernel for one subject, with its times and the default's."""

    kernel: Kernel
    default_us: _Rounds = field(default_factory=list)
    tuned_us: _Rounds = field(default_factory=list)
    other_sizes: tuple[OtherSize, ...] = ()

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
    lanes: dict[Subject, _Lane]

    @staticmethod
    def of(contender: Contender) -> "_Entrant":
        lanes = {subject: _Lane(kernel) for subject, kernel in contender.kernels.items()}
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
        return [subject.dispatch.name for subject, lane in self.lanes.items() if lane.is_slower]

    @property
    def harm(self) -> float:
        """Its worst slowdown at a size that it was not tuned for, or 1."""
        sizes = (each for lane in self.lanes.values() for each in lane.other_sizes)
        return max((each.tuned_us / each.default_us for each in sizes if each.is_slower), default=1)

    def _totals(self, rounds: Callable[[_Lane], _Rounds]) -> list[float]:
        """The time of all the subjects' calls together, in each round."""
        weighted = (
            [subject.dispatch.calls * across_sizes(times) for times in rounds(lane)]
            for subject, lane in self.lanes.items()
        )
        return list(map(sum, zip(*weighted, strict=True)))


class Finals:
    """One entry reaches all the subjects, so its config must be right, and no slower, on each."""

    def __init__(
        self,
        lab: Lab,
        subjects: Sequence[Subject],
        seed: int,
        failure_in_model: Callable[[Dispatch, str], Failure | None],
        race_at_other_sizes: _RaceAtOtherSizes = lambda *_: (),
    ) -> None:
        self._race_at_other_sizes = race_at_other_sizes
        self._lab, self._subjects, self._failure_in_model = lab, subjects, failure_in_model
        self._runner, self._random = subjects[0].timed_on, random.Random(seed)
        self.disqualified: list[tuple[Trial, Failure]] = []

    def decide(self, finalists: Sequence[Trial]) -> Entry | NoWin:
        return self.choose(self._compile(finalists))

    def choose(self, contenders: Sequence[Contender]) -> Entry | NoWin:
        """All on one device. If that fails, nothing that it found counts."""
        earlier = list(self.disqualified)

        def on(runner: DeviceRunner) -> Entry | NoWin:
            self._runner, self.disqualified = runner, list(earlier)
            return self._choose(contenders)

        return self._lab.run_checked(on)

    def _choose(self, contenders: Sequence[Contender]) -> Entry | NoWin:
        best_us = min((each.trial.time_us or math.inf for each in contenders), default=math.inf)
        heats, final = _rounds(self._subjects, best_us / self._subjects[0].default_us)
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
            for subject, lane in entrant.lanes.items():
                raced = self._race_at_other_sizes(subject, self._runner, lane.kernel)
                if isinstance(raced, Failure):
                    self._disqualify(entrant.trial, subject, raced)
                    break
                entrant.lanes[subject] = replace(lane, other_sizes=raced)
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
                return Entry(
                    leader.trial, {s.dispatch: self._standing(s, lane) for s, lane in lanes}
                )
        return _why_not(leader)

    def _is_sound(self, entrant: _Entrant) -> bool:
        for subject, lane in entrant.lanes.items():
            times_us = [each.tuned_us for each in lane.by_size]
            if failure := (
                self._failure_in_model(subject.dispatch, entrant.spec)
                or subject.check_awkward_sizes(self._runner, lane.kernel)
                or subject.check_repeatable(self._runner, lane.kernel, times_us)
            ):
                self._disqualify(entrant.trial, subject, failure)
                return False
        return True

    def _standing(self, subject: Subject, lane: _Lane) -> Standing:
        errors = []
        for size in subject.sizes:
            binaries = subject.default.binary, lane.kernel.binary
            error = self._runner.difference(size.workload, *binaries, 2 * subject.timeout_s)
            if isinstance(error, Failure):
                raise DispatchError(f"its winner failed after the finals ({error})")
            errors.append(error)
        by_size = tuple((each.default_us, each.tuned_us) for each in lane.by_size)
        gain, error = lane.gain, Difference.worst(errors)
        times_us, digest = (gain.default_us, gain.tuned_us), lane.kernel.digest
        return Standing(*times_us, digest, by_size, error, gain, lane.other_sizes)

    def _compile(self, finalists: Sequence[Trial]) -> list[Contender]:
        problem, lab, subjects = self._subjects[0].dispatch.problem, self._lab, self._subjects
        specs = [render_spec([SpecEntry(problem, each.config)]) for each in finalists]
        builds = [
            {
                each: lab.compile_pool.submit(lab.builder.build, each.harness, spec)
                for each in subjects
            }
            for spec in specs
        ]
        contenders = []
        for trial, spec, own in zip(finalists, specs, builds, strict=True):
            # Each is awaited, as none may still be running when the race starts.
            built = {subject: build.result() for subject, build in own.items()}
            kernels = {subject: each for subject, each in built.items() if isinstance(each, Kernel)}
            for subject, each in built.items():
                if isinstance(each, Failure):
                    self._disqualify(trial, subject, each)
                    break
            else:
                contenders.append(Contender(trial, spec, kernels))
        return contenders

    def _race(self, entrants: list[_Entrant], rounds: int) -> list[_Entrant]:
        """Returns the entrants that were right in every round."""
        for subject in self._subjects:
            with self._runner.turn:
                for _ in range(rounds):
                    entrants = entrants and self._round(subject, entrants)
        return entrants

    def _round(self, subject: Subject, entrants: list[_Entrant]) -> list[_Entrant]:
        """Each kernel runs in turn, in a new order every time, so that drift touches all alike."""
        results = {
            each: self._time(subject, each.lanes[subject].kernel if each else subject.default)
            for each in self._random.sample([None, *entrants], len(entrants) + 1)
        }
        default = results[None]
        if isinstance(default, Failure):
            workloads = [each.workload for each in subject.sizes]
            failure = Failure(default.cause, f"in the finals, {default.detail}")
            raise FailedCheckError(subject.dispatch, subject.default, workloads, failure)
        for entrant in entrants:
            result = results[entrant]
            if isinstance(result, Failure):
                self._disqualify(entrant.trial, subject, result)
            else:
                entrant.lanes[subject].default_us.append(default)
                entrant.lanes[subject].tuned_us.append(result)
        return [each for each in entrants if not isinstance(results[each], Failure)]

    def _time(self, subject: Subject, kernel: Kernel) -> list[float] | Failure:
        result = subject.measure(self._runner, kernel, samples=1)
        return result if isinstance(result, Failure) else [each.time_us for each in result]

    def _disqualify(self, trial: Trial, subject: Subject, failure: Failure) -> None:
        detail = f"in the finals, on {subject.dispatch.name}: {failure.detail}"
        self.disqualified.append((trial, Failure(failure.cause, detail)))


def is_real_gain(default_us: Sequence[float], tuned_us: Sequence[float]) -> bool:
    """A sign test on paired rounds. It assumes nothing about the shape of the noise."""
    pairs = list(zip(default_us, tuned_us, strict=True))
    losses = sum(before < NOISE * after for before, after in pairs)
    by_chance = sum(math.comb(len(pairs), fewer) for fewer in range(losses + 1)) / 2 ** len(pairs)
    return bool(by_chance <= _FALSE_WIN_RATE / ATTEMPTS)


def expected_seconds(lab: Lab, subjects: Sequence[Subject], tuned_share: float) -> float:
    """What the finals add to a run, if the finalists take this share of the default's time."""
    heats, final = _rounds(subjects, tuned_share)
    finalists, sample_s = _USUAL_ON_HOST if lab.measures_on_host else _USUAL_ON_DEVICE
    total = len(subjects) * finalists * _COMPILE_S / lab.jobs
    total += subjects[0].reference_s / lab.reference_workers
    device_s = 0.0
    for size in (size for each in subjects for size in each.sizes):
        default_s = 2 * size.default_us / 1e6  # once to verify it, and once to time it
        device_s += (heats + final) * (sample_s + default_s)
        device_s += (heats * finalists + final) * (sample_s + default_s * tuned_share)
        device_s += repeats_s(default_s * tuned_share)
    return total + device_s / (1 if lab.measures_on_host else len(lab.runners))


def _rounds(subjects: Sequence[Subject], tuned_share: float) -> tuple[int, int]:
    """`tuned_share` must not come from the rounds themselves."""
    is_clear = tuned_share * _CLEAR_GAIN < 1 and not subjects[0].timed_on.device.is_cpu
    slowest_us = max(size.default_us for subject in subjects for size in subject.sizes)
    return _FEW_ROUNDS if slowest_us > _SLOW_US or is_clear else _ROUNDS


def _why_not(leader: _Entrant) -> NoWin:
    if leader.gains and leader.slowed:
        where = "at some size" if len(leader.lanes) == 1 else "which its entry would reach"
        return NoWin(f"the best config slows {leader.slowed[0]}, {where}")
    return NoWin()
