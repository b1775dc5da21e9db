"""The searches that are compared. Each gives the ranks that it tries, in order."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import optuna
from optuna.samplers import TPESampler

from benchmarks.search.replay import Replay
from candidates.space import Knob
from candidates.space.points import Floats, Points
from tuner.search import Search, trial_state
from tuner.search.sampler import knob_distributions
from tuner.search.warm_start import PriorResult

_JOBS = 16


def default(
    replay: Replay, seed: int, similar: Sequence[Sequence[PriorResult]] = (), min_gain: float = 0
) -> Iterator[int]:
    """The tuner's own, with as many trials in flight as it would have on 16 cores."""
    search, rng = Search(replay.space, seed, lambda: similar), np.random.default_rng(seed)
    in_flight, untried = deque[int](), len(replay.space)
    while True:
        while untried and search.has_room and len(in_flight) < _JOBS:
            if min_gain and search.further_gain < min_gain:
                break
            in_flight.append(search.ask())
            untried -= 1
        if not in_flight:
            return
        search.tell(rank := in_flight.popleft(), replay.measure(rank, rng))
        yield rank


def ranking(replay: Replay, seed: int) -> Iterator[int]:
    """The cost model alone."""
    return iter(range(len(replay.space)))


def random(replay: Replay, seed: int) -> Iterator[int]:
    return map(int, np.random.default_rng(seed).permutation(len(replay.space)))


def tpe(replay: Replay, seed: int) -> Iterator[int]:
    """Optuna's default sampler, a trial at a time.

    Hardly any of its draws is a recorded point. Each gets the nearest untried one, free of charge.
    """
    space, rng = replay.space, np.random.default_rng(seed)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study, knobs = optuna.create_study(sampler=TPESampler(seed=seed)), knob_distributions(space)
    # In a random order, so that the cost model breaks no tie.
    untried = rng.permutation(len(space))
    while len(untried):
        drawn = study.ask(knobs)
        asked = Points.of_rows(list(knobs), [space.codes_of(drawn.params) or ()])
        distances = _distances(space.knobs, space.points.select(untried), asked)
        rank = int(untried[distances.argmin()])
        time_us, untried = replay.measure(rank, rng), untried[untried != rank]
        study.tell(drawn, time_us, trial_state(time_us))
        yield rank


def _distances(knobs: Sequence[Knob], points: Points, other: Points) -> Floats:
    """A doubling of a number counts as much as another choice."""

    def gap(knob: Knob) -> Floats:
        ours, theirs = points[knob.name], other[knob.name]
        return 1.0 * (ours != theirs) if knob.labels else np.abs(np.log2((ours + 1) / (theirs + 1)))

    return np.asarray(sum(map(gap, knobs)))
