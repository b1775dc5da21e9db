import numpy as np
from programs import PLAIN, ranks_with, space_of

from tuner.search import Search

GEMM = "gemm:2048x1280x1280"


def explore(space, time_of, trials, seed=0, batch=8):
    search, ranks = Search(space, batch, seed), []
    while len(ranks) < trials:
        candidates = [search.ask() for _ in range(min(batch, trials - len(ranks)))]
        for candidate in candidates:
            search.tell(candidate, time_of(candidate))
            ranks.append(candidate.rank)
    return ranks


def test_it_starts_from_the_best_ranked_and_is_reproducible():
    space = space_of(GEMM, "sm_80", PLAIN)
    runs = [explore(space, lambda each: 1.0 + each.knobs["tile_k"], 32, seed=3) for _ in range(2)]
    assert runs[0][:8] == list(range(8))
    assert runs[0] == runs[1]


def test_timings_steer_it_to_what_the_cost_model_missed():
    space = space_of(GEMM, "sm_80", PLAIN)
    # On this imaginary chip, more subgroups along n are far better than the model thinks.
    truth = space.estimate_us / space.points["subgroups_n"].astype(float) ** 0.7
    found = truth[explore(space, lambda each: truth[each.rank], 96)].min()
    assert found <= 1.02 * truth.min()
    assert found < 0.9 * truth[:96].min()


def test_it_learns_to_avoid_what_fails():
    space = space_of(GEMM, "sm_80", PLAIN)
    failing = np.zeros(len(space), dtype=bool)
    failing[ranks_with(space, pipeline="TileAndFuse")] = True
    ranks = explore(
        space, lambda each: None if failing[each.rank] else space.estimate_us[each.rank], 96
    )
    assert failing[ranks[32:]].mean() < failing[32:96].mean() / 2


def test_it_proposes_every_point_once_even_if_all_fail():
    space = space_of("gemm:4x4x4,f32")
    for time_of in (lambda each: 1.0 + each.rank % 7, lambda _: None):
        assert sorted(explore(space, time_of, len(space))) == list(range(len(space)))


def test_remembered_points_are_not_proposed_again():
    search = Search(space_of(GEMM, "sm_80", PLAIN), 4, seed=0)
    for rank in range(20):
        search.remember(rank, 100.0 + rank if rank % 5 else None)
    assert min(search.ask().rank for _ in range(12)) >= 20
