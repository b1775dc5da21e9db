"""The search, on imaginary chips and on recorded ones."""

import json
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.search import compare, strategies
from benchmarks.search.recording import read_recordings
from benchmarks.search.replay import Replay, open_replay
from tests.support.programs import PLAIN, dispatch_of, ranks_with, space_of
from tuner.results.trial import Outcome, Trial
from tuner.search import Search
from tuner.search.warm_start import PriorResult, features_of, similar_results
from tuner.store import Conditions, Store

pytestmark = pytest.mark.slow

GEMM, SIMILAR = "gemm:2048x1280x1280", "gemm:1024x2560x1280"


def chip(time_of, shape=GEMM):
    space = space_of(shape, "sm_80", PLAIN)
    return Replay(None, space, time_of(space), is_cpu=False)


def as_estimated(space):
    return space.estimate_us


def favouring_n(space):
    """More subgroups along n are far better than the cost model thinks."""
    return space.estimate_us / space.points["subgroups_n"].astype(float) ** 0.7


def explore(replay, trials, seed=0, **options):
    return list(islice(strategies.default(replay, seed, **options), trials))


def test_it_starts_from_the_best_ranked_and_is_reproducible():
    replay = chip(favouring_n)
    runs = [explore(replay, 32, seed=3) for _ in range(2)]
    assert replay.space.estimate_us[runs[0][0]] < 1.05 * replay.space.estimate_us[0]
    assert runs[0] == runs[1]


def test_timings_steer_it_to_what_the_cost_model_missed():
    replay = chip(favouring_n)
    assert replay.share_of_best(explore(replay, 48)) > 0.97
    assert replay.share_of_best(range(48)) < 0.9


def test_it_learns_to_avoid_what_fails():
    space = space_of(GEMM, "sm_80", PLAIN)
    failing = np.isin(np.arange(len(space)), ranks_with(space, pipeline="TileAndFuse"))
    ranks = explore(chip(lambda _: np.where(failing, np.nan, space.estimate_us)), 64)
    assert failing[ranks[16:]].mean() < failing[16:64].mean() / 2


@given(st.floats(0, 1), st.integers(0, 99))
@settings(max_examples=6)
def test_it_proposes_every_point_once_whatever_fails(failing_share, seed):
    space, rng = space_of("gemm:4x4x4,f32"), np.random.default_rng(seed)
    times_us = np.where(rng.random(len(space)) < failing_share, np.nan, 1 + rng.random(len(space)))
    ranks = strategies.default(Replay(None, space, times_us, is_cpu=True), seed)
    assert sorted(ranks) == list(range(len(space)))


def test_remembered_points_are_not_proposed_again():
    search = Search(space_of(GEMM, "sm_80", PLAIN), seed=0)
    for rank in range(20):
        search.remember(rank, 100.0 + rank if rank % 5 else None)
    assert min(search.ask() for _ in range(12)) >= 20


def test_few_trials_start_together_until_there_are_results():
    search, in_flight, most = Search(space_of(GEMM, "sm_80", PLAIN), seed=0), [], []
    for _ in range(6):
        while search.has_room:
            in_flight.append(search.ask())
        most.append(len(in_flight))
        while in_flight:
            search.tell(in_flight.pop(), 1.0)
    assert most == [4, 4, 4, 6, 9, 13]


def test_a_similar_shape_gives_it_a_head_start():
    other, replay = chip(favouring_n, SIMILAR), chip(favouring_n)
    earlier = [
        PriorResult(other.space.knobs_at(rank), other.space.estimate_us[rank], other.times_us[rank])
        for rank in explore(other, 32)
    ]
    foreign = [PriorResult({"pipeline": "Unknown"}, 1.0, 1.0)]  # as a later release might store
    warm = explore(replay, 4, similar=[earlier, foreign])
    assert replay.share_of_best(warm) > 1.1 * replay.share_of_best(explore(replay, 4))


def test_it_stops_sooner_where_the_cost_model_is_right_and_never_while_all_fails():
    right = explore(chip(as_estimated), 200, min_gain=0.02)
    wrong = explore(chip(favouring_n), 200, min_gain=0.02)
    assert len(right) < len(wrong) < 200
    assert chip(favouring_n).share_of_best(wrong) > 0.97
    assert len(explore(chip(lambda space: space.estimate_us * np.nan), 20, min_gain=0.5)) == 20


def test_similar_tasks_are_the_nearest_of_the_family_on_the_same_device(tmp_path):
    def stored(shape, device="A", time_us=1.0):
        key = store.register(shape, Conditions(shape, "sm_80", (), device, "", ""))
        store.set_features(key, features_of(dispatch_of(shape).problem))
        store.save(key, Trial({"shape": shape}, "", Outcome.MEASURED, time_us, estimate_us=2.0))
        return key

    with Store(tmp_path / "db") as store:
        own = stored("gemm:64x64x64,f32,nn")
        for shape in ("gemm:8x8x8,f32,nn", "gemm:64x64x32,f32,nn", "gemm:64x64x64,f32,nt"):
            stored(shape)
        stored("gemm:64x64x64,f32,nn", device="B")
        stored("gemm:32x64x16,f32,nn", time_us=None)
        found = similar_results(
            store, own, features_of(dispatch_of("gemm:64x64x64,f32,nn").problem)
        )
    shapes = [result.knobs["shape"] for (result,) in found]
    assert shapes == ["gemm:64x64x32,f32,nn", "gemm:8x8x8,f32,nn"]


def test_a_recording_replays_and_the_search_beats_the_others_on_it():
    replay = open_replay(read_recordings()["decode"], with_head=False)
    assert len(replay.space) == 600
    summary = json.loads(json.dumps(compare.summarize({"decode": compare.score(replay, seeds=2)})))
    shares = summary["share_of_best"]
    assert all(list(shares[name]) == ["8", "16", "32", "64"] for name in shares)
    assert shares["default"]["8"] > max(shares["random"]["8"], shares["tpe"]["8"])
