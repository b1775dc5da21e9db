"""Which knobs mattered: the share of the variance of log time that each one explains."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tuner.trial import Outcome, Trial

_MIN_TRIALS = 8  # with fewer, chance explains as much as any knob

_Value = int | str


@dataclass(frozen=True)
class Effect:
    knob: str
    share: float
    best: _Value


def effects(trials: Iterable[Trial]) -> list[Effect]:
    """The largest first. A knob's best value is the one in the fastest trial that has the knob."""
    timed = sorted(
        ((math.log(each.time_us), each.knobs) for each in trials if each.time_us and _is_new(each)),
        key=lambda pair: pair[0],
    )
    if len(timed) < _MIN_TRIALS or timed[0][0] == timed[-1][0]:
        return []
    levels: dict[str, dict[_Value, list[float]]] = defaultdict(lambda: defaultdict(list))
    for log_time, knobs in timed:
        for knob, value in knobs.items():
            levels[knob][value].append(log_time)
    total = _squares([log_time for log_time, _ in timed])
    return _ranked(
        Effect(knob, _explained(by_value.values()) / total, best=next(iter(by_value)))
        for knob, by_value in levels.items()
    )


def mean_effects(searches: Iterable[Sequence[Effect]]) -> list[Effect]:
    """Over the searches in which any knob mattered, with the value that was best most often."""
    telling = list(filter(None, searches))
    by_knob = defaultdict(list)
    for search in telling:
        for effect in search:
            by_knob[effect.knob].append(effect)
    return _ranked(
        Effect(
            knob,
            sum(each.share for each in found) / len(telling),
            Counter(each.best for each in found).most_common(1)[0][0],
        )
        for knob, found in by_knob.items()
    )


def _is_new(trial: Trial) -> bool:
    """A duplicate repeats another trial's time, which would count twice."""
    return trial.status is not Outcome.DUPLICATE


def _explained(levels: Collection[list[float]]) -> float:
    """The squares between levels, less what so many levels explain by chance, as in Kelley's ε²."""
    samples = [sample for level in levels for sample in level]
    if not 1 < len(levels) < len(samples):
        return 0.0
    within = sum(map(_squares, levels))
    by_chance = (len(levels) - 1) * within / (len(samples) - len(levels))
    return _squares(samples) - within - by_chance


def _squares(samples: Sequence[float]) -> float:
    """Of the samples' distances from their mean."""
    return math.dist(samples, [sum(samples) / len(samples)] * len(samples)) ** 2


def _ranked(found: Iterable[Effect]) -> list[Effect]:
    return sorted((each for each in found if each.share > 0), key=lambda each: -each.share)
