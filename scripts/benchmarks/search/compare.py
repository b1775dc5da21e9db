"""Scores each strategy on the recordings that nothing was fitted to."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import islice
from multiprocessing import get_context
from statistics import fmean, geometric_mean
from typing import Annotated, Any

import numpy as np
from threadpoolctl import threadpool_limits
from typer import Option

from benchmarks.search import strategies
from benchmarks.search.recording import Recording, read_recordings
from benchmarks.search.replay import Replay, open_replay
from tuner.options import DEFAULT_MIN_GAIN
from tuner.search.warm_start import PriorResult, features_of
from tuner.system import host

_BUDGETS = (8, 16, 32, 64)
_SEEDS = 10

Strategy = Callable[[Replay, int], Iterator[int]]
_Search = tuple[tuple[str, str], Sequence[PriorResult]]  # with its device and family


@dataclass(frozen=True)
class Score:
    """On one dispatch, over all the seeds."""

    shares: Mapping[str, Mapping[int, float]]  # of the best speed, by strategy and by trials
    trials_at_stop: float
    share_at_stop: float


def search(
    seeds: int = _SEEDS,
    head: Annotated[bool, Option(help="Also offer the points drawn from the best-ranked.")] = True,
    fit: Annotated[bool, Option(help="Score on the recordings that may be fitted to.")] = False,
) -> None:
    """The share of the best recorded speed that each strategy reaches in so many trials."""
    print(json.dumps(score_recordings(seeds, head, fit), indent=2))


def score_recordings(seeds: int = _SEEDS, head: bool = True, fit: bool = False) -> dict[str, Any]:
    """A summary for the GPU's recordings, and one for the CPU's."""
    recordings = read_recordings()
    chosen = {name: saved for name, saved in recordings.items() if saved.is_held_out != fit}
    others = [saved for saved in recordings.values() if not (fit or saved.is_held_out)]
    with ProcessPoolExecutor(host.core_count(), get_context("spawn")) as pool:
        stored = list(pool.map(_earlier_search, others))
        work = functools.partial(_score_recording, seeds=seeds, head=head, stored=stored)
        scores = dict(zip(chosen, pool.map(work, chosen.values()), strict=True))
    return {
        device: summarize({name: scores[name] for name in chosen if chosen[name].is_cpu == is_cpu})
        for device, is_cpu in (("GPU", False), ("CPU", True))
    }


def score(replay: Replay, seeds: int, similar: Sequence[Sequence[PriorResult]] = ()) -> Score:
    compared: dict[str, Strategy] = {
        "default": strategies.default,
        "warm": functools.partial(strategies.default, similar=similar),
        "ranking": strategies.ranking,
        "tpe": strategies.tpe,
        "random": strategies.random,
    }

    def shares(strategy: Strategy) -> dict[int, float]:
        runs = [list(islice(strategy(replay, seed), max(_BUDGETS))) for seed in range(seeds)]
        return {n: geometric_mean(replay.share_of_best(run[:n]) for run in runs) for n in _BUDGETS}

    stopped = [list(strategies.default(replay, s, (), DEFAULT_MIN_GAIN)) for s in range(seeds)]
    return Score(
        {name: shares(strategy) for name, strategy in compared.items()},
        fmean(map(len, stopped)),
        geometric_mean(map(replay.share_of_best, stopped)),
    )


def summarize(scores: Mapping[str, Score]) -> dict[str, Any]:
    """Each figure is a geometric mean over the dispatches."""

    def mean(figures: Iterable[float]) -> float:
        return round(geometric_mean(figures), 4)

    found = list(scores.values())
    return {
        "share_of_best": {
            name: {str(n): mean(score.shares[name][n] for score in found) for n in _BUDGETS}
            for name in found[0].shares
        },
        "stop": {
            "trials": mean(score.trials_at_stop for score in found),
            "share_of_best": mean(score.share_at_stop for score in found),
        },
        "dispatches": {
            name: {str(n): round(share, 4) for n, share in score.shares["default"].items()}
            for name, score in scores.items()
        },
    }


def _earlier_search(recording: Recording) -> _Search:
    """What the store would hold of it, for a warm start."""
    replay, rng = open_replay(recording, with_head=True), np.random.default_rng(0)
    space, ranks = replay.space, islice(strategies.default(replay, 0), max(_BUDGETS))
    results = [
        PriorResult(space.knobs_at(rank), space.estimate_us[rank], replay.measure(rank, rng))
        for rank in ranks
    ]
    return (recording.device, features_of(replay.problem).family), results


def _score_recording(
    recording: Recording, seeds: int, head: bool, stored: Sequence[_Search]
) -> Score:
    replay = open_replay(recording, head)
    own = recording.device, features_of(replay.problem).family
    with threadpool_limits(1):
        return score(replay, seeds, [results for key, results in stored if key == own])
