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

BUDGETS = (8, 16, 32, 64)
_NEAR_BEST = 0.95

Strategy = Callable[[Replay, int], Iterator[int]]
_Searches = Sequence[
    tuple[tuple[str, str], Sequence[PriorResult]]
]  # each with its device and family


@dataclass(frozen=True)
class Score:
    """On one dispatch, over all the seeds."""

    shares: Mapping[str, Mapping[int, float]]  # of the best speed, by strategy and by trials
    trials_to_near_best: Mapping[str, float]
    trials_at_stop: float
    share_at_stop: float


def search(
    seeds: int = 20,
    head: Annotated[bool, Option(help="Also offer the points drawn from the best-ranked.")] = False,
    fit: Annotated[bool, Option(help="Score on the recordings that may be fitted to.")] = False,
    as_json: Annotated[bool, Option("--json")] = False,
) -> None:
    """The share of the best recorded speed that each strategy reaches in so many trials."""
    recordings = read_recordings()
    chosen = {name: each for name, each in recordings.items() if each.is_held_out != fit}
    others = [each for each in recordings.values() if not (fit or each.is_held_out)]
    with ProcessPoolExecutor(host.core_count(), get_context("spawn")) as pool:
        stored = list(pool.map(_earlier_search, others))
        work = functools.partial(_score_recording, seeds=seeds, head=head, stored=stored)
        summary = summarize(dict(zip(chosen, pool.map(work, chosen.values()), strict=True)))
    print(json.dumps(summary, indent=2) if as_json else _table(summary))


def score(replay: Replay, seeds: int, similar: Sequence[Sequence[PriorResult]] = ()) -> Score:
    all_: dict[str, Strategy] = {
        "default": strategies.default,
        "warm": functools.partial(strategies.default, similar=similar),
        "ranking": strategies.ranking,
        "tpe": strategies.tpe,
        "random": strategies.random,
    }

    def shares(strategy: Strategy) -> dict[int, float]:
        runs = [list(islice(strategy(replay, seed), max(BUDGETS))) for seed in range(seeds)]
        return {n: geometric_mean(replay.share_of_best(run[:n]) for run in runs) for n in BUDGETS}

    def trials_to_near_best(strategy: Strategy) -> float:
        is_near = np.nanmin(replay.times_us) / replay.times_us >= _NEAR_BEST
        runs = (enumerate(strategy(replay, seed), 1) for seed in range(seeds))
        return fmean(next(count for count, rank in run if is_near[rank]) for run in runs)

    stopped = [list(strategies.default(replay, s, (), DEFAULT_MIN_GAIN)) for s in range(seeds)]
    return Score(
        {name: shares(each) for name, each in all_.items()},
        {name: trials_to_near_best(all_[name]) for name in ("default", "random")},
        fmean(map(len, stopped)),
        geometric_mean(map(replay.share_of_best, stopped)),
    )


def summarize(scores: Mapping[str, Score]) -> dict[str, Any]:
    """Each figure is a geometric mean over the dispatches."""

    def mean(figures: Iterable[float]) -> float:
        return round(geometric_mean(figures), 4)

    first, *_ = all_ = list(scores.values())
    return {
        "share_of_best": {
            name: {str(n): mean(each.shares[name][n] for each in all_) for n in BUDGETS}
            for name in first.shares
        },
        "trials_to_95_percent": {
            name: mean(each.trials_to_near_best[name] for each in all_)
            for name in first.trials_to_near_best
        },
        "stop": {
            "trials": mean(each.trials_at_stop for each in all_),
            "share_of_best": mean(each.share_at_stop for each in all_),
        },
        "dispatches": {
            name: {str(n): round(share, 4) for n, share in each.shares["default"].items()}
            for name, each in scores.items()
        },
    }


def _earlier_search(recording: Recording) -> tuple[tuple[str, str], Sequence[PriorResult]]:
    """What the store would hold of it, for a warm start."""
    replay, rng = open_replay(recording, with_head=True), np.random.default_rng(0)
    space, ranks = replay.space, islice(strategies.default(replay, 0), max(BUDGETS))
    results = [
        PriorResult(space.knobs_at(r), space.estimate_us[r], replay.measure(r, rng)) for r in ranks
    ]
    return (recording.device, features_of(replay.problem).family), results


def _score_recording(recording: Recording, seeds: int, head: bool, stored: _Searches) -> Score:
    replay = open_replay(recording, head)
    own = recording.device, features_of(replay.problem).family
    with threadpool_limits(1):
        return score(replay, seeds, [results for features, results in stored if features == own])


def _table(summary: Mapping[str, Any]) -> str:
    def rows(title: str, figures: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
        yield f"{title:20}" + "".join(f"{n:>8}" for n in BUDGETS)
        for name, shares in figures.items():
            yield f"{name:20}" + "".join(f"{each:8.1%}" for each in shares.values())
        yield ""

    ours, theirs = summary["trials_to_95_percent"].values()
    trials, share = summary["stop"].values()
    return "\n".join(
        [
            *rows("Trials", summary["share_of_best"]),
            *rows("default, on", summary["dispatches"]),
            f"To reach 95%: {ours:.1f} trials, and {theirs:.0f} at random ({theirs / ours:.0f}x)",
            f"By itself it stops after {trials:.0f} trials, at {share:.1%}",
        ]
    )
