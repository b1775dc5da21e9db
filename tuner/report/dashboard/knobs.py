"""Which knobs mattered: the share of the variance of log time that each one explains."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from candidates.space import Knobs
from tuner.results.trial import Outcome, Trial

_MIN_TRIALS = 8  # with fewer, chance explains as much as any knob

_Value = int | str


@dataclass(frozen=True)
class Effect:
    knob: str
    share: float
    value: _Value | None = None  # the most common among winners


def effects(trials: Iterable[Trial]) -> list[Effect]:
    """The largest first."""
    # A duplicate repeats another trial's time, which would count twice.
    distinct = (trial for trial in trials if trial.status is not Outcome.DUPLICATE)
    timed = [(math.log(trial.time_us), trial.knobs) for trial in distinct if trial.time_us]
    if len(timed) < _MIN_TRIALS or len({log_time for log_time, _ in timed}) == 1:
        return []
    levels: dict[str, dict[_Value, list[float]]] = defaultdict(lambda: defaultdict(list))
    for log_time, knobs in timed:
        for knob, value in knobs.items():
            levels[knob][value].append(log_time)
    total = _squares([log_time for log_time, _ in timed])
    return _ranked(
        Effect(knob, _explained(by_value.values()) / total) for knob, by_value in levels.items()
    )


def mean_effects(searches: Iterable[Sequence[Effect]], winners: Sequence[Knobs]) -> list[Effect]:
    """Over the searches in which any knob mattered."""
    telling = list(filter(None, searches))
    by_knob = defaultdict(list)
    for search in telling:
        for effect in search:
            by_knob[effect.knob].append(effect)
    return _ranked(
        Effect(
            knob,
            sum(effect.share for effect in found) / len(telling),
            _most_common([winner[knob] for winner in winners if knob in winner]),
        )
        for knob, found in by_knob.items()
    )


def _most_common(values: Sequence[_Value]) -> _Value | None:
    return Counter(values).most_common(1)[0][0] if values else None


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
    telling = (effect for effect in found if effect.share > 0)
    return sorted(telling, key=lambda effect: -effect.share)
