"""Re-measures the best trials against the default, and decides whether one really wins.

A search's fastest trial is partly its luckiest. So the finalists first race for the lead, and the
leader must then beat the default again in fresh rounds, which played no part in choosing it.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from candidates.spec import SpecEntry, render_spec
from tuner.device.workload import Timing
from tuner.entry import Entry
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.kernels import Kernel
from tuner.lab import Lab, Subject
from tuner.trial import Standing, Trial

FINALISTS = 8
_LEAST_GAIN = 1.02
_FALSE_WIN_RATE = 0.01  # over all attempts
_ATTEMPTS = 4
_ROUNDS = (7, 21)  # of the heats, and of each attempt to confirm the leader
_SLOW_ROUNDS = (2, 9)
_SLOW_US = 100_000
_REPEATS = (5, 200)  # the fewest and the most runs that must give the same bits
_REPEATS_US = 1_000_000  # between those, as many as the default does in this time


@dataclass(frozen=True)
class NoWin:
    reason: str = "nothing beat the default beyond the noise"


@dataclass(frozen=True)
class _Lane:
    """A finalist's kernel for one subject, with its time and the default's in each round."""

    kernel: Kernel
    default_us: list[float] = field(default_factory=list)
    tuned_us: list[float] = field(default_factory=list)

    @property
    def standing(self) -> Standing:
        return Standing(median(self.default_us), median(self.tuned_us), self.kernel.digest)


@dataclass(frozen=True, eq=False)
class _Entrant:
    trial: Trial
    lanes: dict[Subject, _Lane]

    def afresh(self) -> "_Entrant":
        return _Entrant(self.trial, {each: _Lane(lane.kernel) for each, lane in self.lanes.items()})

    @property
    def default_us(self) -> list[float]:
        return self._totals(lambda lane: lane.default_us)

    @property
    def tuned_us(self) -> list[float]:
        return self._totals(lambda lane: lane.tuned_us)

    @property
    def gains(self) -> bool:
        return median(self.default_us) >= _LEAST_GAIN * median(self.tuned_us)

    @property
    def slowed(self) -> list[str]:
        return [
            subject.dispatch.name
            for subject, lane in self.lanes.items()
            if median(lane.tuned_us) > median(lane.default_us)
        ]

    def _totals(self, times: Callable[[_Lane], list[float]]) -> list[float]:
        """The time of all the subjects' calls together, in each round."""
        weighted = (
            [subject.dispatch.calls * time for time in times(lane)]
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
        on_failure: Callable[[Trial, Failure], None],
    ) -> None:
        self._lab, self._subjects, self._on_failure = lab, subjects, on_failure
        self._random = random.Random(seed)
        is_slow = max(subject.default_us for subject in subjects) > _SLOW_US
        self._heat_rounds, self._final_rounds = _SLOW_ROUNDS if is_slow else _ROUNDS

    def decide(self, finalists: Sequence[Trial]) -> Entry | NoWin:
        entrants = self._race(self._compile(finalists), self._heat_rounds)
        entrants.sort(key=lambda each: median(each.tuned_us))
        for leader in (each for each in entrants if not each.slowed):
            if outcome := self._confirm(leader.afresh()):
                return outcome
        return _why_not(entrants[0]) if entrants else NoWin()

    def _confirm(self, leader: _Entrant) -> Entry | NoWin | None:
        """Races the default, and again while the lead is unclear. None if the leader fails."""
        if not self._is_repeatable(leader):
            return None
        for _ in range(_ATTEMPTS):
            if not self._race([leader], self._final_rounds):
                return None
            if not leader.gains:
                break
            if is_real_gain(leader.default_us, leader.tuned_us) and not leader.slowed:
                standings = {each.dispatch: lane.standing for each, lane in leader.lanes.items()}
                return Entry(leader.trial, standings)
        return _why_not(leader)

    def _is_repeatable(self, entrant: _Entrant) -> bool:
        """Pipelined kernels can race."""
        runner, (least, most) = self._lab.runners[0], _REPEATS
        for subject, lane in entrant.lanes.items():
            runs = max(least, min(most, int(_REPEATS_US / subject.default_us)))
            binary, timeout_s = lane.kernel.binary, subject.timeout_s * least
            if failure := runner.check_repeatable(subject.workload, binary, timeout_s, runs):
                self._disqualify(entrant, subject, failure)
                return False
        return True

    def _compile(self, finalists: Sequence[Trial]) -> list[_Entrant]:
        problem, lab = self._subjects[0].dispatch.problem, self._lab
        specs = {_Entrant(t, {}): render_spec([SpecEntry(problem, t.config)]) for t in finalists}
        builds = {
            (entrant, subject): lab.compile_pool.submit(lab.builder.build, subject.harness, spec)
            for entrant, spec in specs.items()
            for subject in self._subjects
        }
        for entrant in specs:
            for subject in self._subjects:
                kernel = builds[entrant, subject].result()
                if isinstance(kernel, Failure):
                    self._disqualify(entrant, subject, kernel)
                    break
                entrant.lanes[subject] = _Lane(kernel)
        return [entrant for entrant in specs if len(entrant.lanes) == len(self._subjects)]

    def _race(self, entrants: list[_Entrant], rounds: int) -> list[_Entrant]:
        """Returns the entrants that were right in every round."""
        for subject in self._subjects:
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
            raise DispatchError(f"IREE's default failed its check in the finals ({default})")
        for entrant in entrants:
            result = results[entrant]
            if isinstance(result, Failure):
                self._disqualify(entrant, subject, result)
            else:
                entrant.lanes[subject].default_us.append(default.time_us)
                entrant.lanes[subject].tuned_us.append(result.time_us)
        return [each for each in entrants if isinstance(results[each], Timing)]

    def _time(self, subject: Subject, kernel: Kernel) -> Timing | Failure:
        runner = self._lab.runners[0]
        return runner.measure(subject.workload, kernel.binary, subject.timeout_s, samples=1)

    def _disqualify(self, entrant: _Entrant, subject: Subject, failure: Failure) -> None:
        detail = f"in the finals, on {subject.dispatch.name}: {failure.detail}"
        self._on_failure(entrant.trial, Failure(failure.cause, detail))


def is_real_gain(default_us: Sequence[float], tuned_us: Sequence[float]) -> bool:
    """A sign test on paired rounds. It assumes nothing about the shape of the noise."""
    pairs = list(zip(default_us, tuned_us, strict=True))
    losses = sum(before < _LEAST_GAIN * after for before, after in pairs)
    by_chance = sum(math.comb(len(pairs), fewer) for fewer in range(losses + 1)) / 2 ** len(pairs)
    return bool(by_chance <= _FALSE_WIN_RATE / _ATTEMPTS)


def _why_not(leader: _Entrant) -> NoWin:
    if leader.gains and leader.slowed:
        return NoWin(f"the best config slows {leader.slowed[0]}, which its entry would reach")
    return NoWin()
