"""Re-measures the best trials against the default, and decides whether one really wins.

A search's fastest trial is partly its luckiest. So the finalists first race for the lead, and the
leader must then beat the default again in fresh rounds, which played no part in choosing it.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from candidates.spec import SpecEntry, render_spec
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.kernels import Kernel
from tuner.lab import Lab, Subject
from tuner.trial import Trial

FINALISTS = 8
LEAST_GAIN = 1.02
_FALSE_WIN_RATE = 0.01  # over all attempts
_ATTEMPTS = 4
_HEAT_ROUNDS, _FINAL_ROUNDS = 7, 21
_SLOW_HEAT_ROUNDS, _SLOW_FINAL_ROUNDS = 2, 9
_SLOW_US = 100_000

Samples = list[float]


@dataclass(frozen=True)
class Standing:
    """One dispatch under the winning config."""

    default_us: float
    tuned_us: float
    digest: str  # of the binary that was verified


@dataclass(frozen=True)
class Win:
    trial: Trial
    standings: tuple[Standing, ...]  # one for each subject


def hold_finals(
    lab: Lab, subjects: Sequence[Subject], finalists: Sequence[Trial], seed: int
) -> Win | None:
    """One entry reaches all the subjects, so its config must be right, and no slower, on each."""
    entrants = _qualify(lab, subjects, finalists)
    is_slow = max(subject.default_us for subject in subjects) > _SLOW_US
    calls = [subject.dispatch.calls for subject in subjects]

    rounds = _SLOW_HEAT_ROUNDS if is_slow else _HEAT_ROUNDS
    default, heats = _race(lab, subjects, entrants, rounds, seed)
    contenders = [place for place, times in heats.items() if _slows_none(default, times)]
    if not contenders:
        return None
    leader = min(contenders, key=lambda place: statistics.median(_weigh(heats[place], calls)))

    rounds = _SLOW_FINAL_ROUNDS if is_slow else _FINAL_ROUNDS
    standings = _confirm(lab, subjects, entrants[leader], rounds, seed)
    return Win(finalists[leader], standings) if standings else None


def _confirm(
    lab: Lab, subjects: Sequence[Subject], kernels: list[Kernel], rounds: int, seed: int
) -> tuple[Standing, ...] | None:
    """Races the leader and the default, and again while it leads by too little for the noise."""
    calls = [subject.dispatch.calls for subject in subjects]
    default: list[Samples] = [[] for _ in subjects]
    tuned: list[Samples] = [[] for _ in subjects]
    for attempt in range(1, _ATTEMPTS + 1):
        baseline, times = _race(lab, subjects, {0: kernels}, rounds, seed + attempt)
        if not times:
            return None
        for samples, more in zip([*default, *tuned], [*baseline, *times[0]], strict=True):
            samples += more
        before, after = _weigh(default, calls), _weigh(tuned, calls)
        if statistics.median(before) < LEAST_GAIN * statistics.median(after):
            return None
        if is_real_gain(before, after) and _slows_none(default, tuned):
            medians = (map(statistics.median, samples) for samples in (default, tuned))
            return tuple(map(Standing, *medians, (kernel.digest for kernel in kernels)))
    return None


def is_real_gain(default_us: Sequence[float], tuned_us: Sequence[float]) -> bool:
    """A sign test on paired rounds. It assumes nothing about the shape of the noise."""
    pairs = list(zip(default_us, tuned_us, strict=True))
    losses = sum(before < LEAST_GAIN * after for before, after in pairs)
    by_chance = sum(math.comb(len(pairs), fewer) for fewer in range(losses + 1)) / 2 ** len(pairs)
    return bool(by_chance <= _FALSE_WIN_RATE / _ATTEMPTS)


def _qualify(
    lab: Lab, subjects: Sequence[Subject], finalists: Sequence[Trial]
) -> dict[int, list[Kernel]]:
    """Each finalist's kernel for every subject. One that fails anywhere is out."""
    problem = subjects[0].dispatch.problem
    specs = [render_spec([SpecEntry(problem, trial.config)]) for trial in finalists]
    entrants: dict[int, list[Kernel]] = {place: [] for place in range(len(finalists))}
    for subject in subjects:
        harnesses = [subject.harness] * len(entrants)
        built = lab.compile_pool.map(lab.builder.build, harnesses, [specs[i] for i in entrants])
        for place, kernel in list(zip(entrants, built, strict=True)):
            if isinstance(kernel, Kernel) and _runs_right(lab, subject, kernel):
                entrants[place].append(kernel)
            else:
                del entrants[place]
    return entrants


def _runs_right(lab: Lab, subject: Subject, kernel: Kernel) -> bool:
    result = lab.runners[0].measure(subject.workload, kernel.binary, subject.timeout_s, cutoff_us=0)
    return not isinstance(result, Failure)


def _race(
    lab: Lab, subjects: Sequence[Subject], entrants: dict[int, list[Kernel]], rounds: int, seed: int
) -> tuple[list[Samples], dict[int, list[Samples]]]:
    """Samples by subject: the default's, and those of each entrant that stayed right."""
    default: list[Samples] = []
    times: dict[int, list[Samples]] = {place: [] for place in entrants}
    for position, subject in enumerate(subjects if entrants else ()):
        kernels = [subject.default, *(entrants[place][position] for place in times)]
        binaries = [kernel.binary for kernel in kernels]
        timeout_s = subject.timeout_s * len(kernels) * rounds / 2
        results = lab.runners[0].race(subject.workload, binaries, rounds, seed, timeout_s)
        if isinstance(results, Failure):
            raise DispatchError(f"the finals failed ({results})")
        baseline, *others = results
        if isinstance(baseline, Failure):
            raise DispatchError(f"IREE's default failed its check in the finals ({baseline})")
        default.append(baseline)
        for place, samples in zip(list(times), others, strict=True):
            if isinstance(samples, Failure):
                del times[place]
            else:
                times[place].append(samples)
    return default, times


def _weigh(by_subject: Sequence[Samples], calls: Sequence[int]) -> Samples:
    """The model's time in each round."""
    rounds = zip(*by_subject, strict=True)
    return [sum(n * time for n, time in zip(calls, times, strict=True)) for times in rounds]


def _slows_none(default: Sequence[Samples], tuned: Sequence[Samples]) -> bool:
    pairs = zip(default, tuned, strict=True)
    return all(statistics.median(after) <= statistics.median(before) for before, after in pairs)
