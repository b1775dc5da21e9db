"""The figures on the dashboard, and the command that writes it."""

import itertools
import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.dashboard_stores import Results, timed
from tuner.failures import Cause
from tuner.report.dashboard.knobs import Effect, effects, mean_effects
from tuner.report.dashboard.sections import read_sections
from tuner.results.trial import Outcome, Trial
from tuner.store import Piece, Store, StoredRewrite
from tuner.store.runs import ModelTime

DB = Path("results.db")
NEWER = {"iree_version": "3.15.0"}
MODEL = (ModelTime("model", 3.0, 1.0),)


@pytest.fixture
def results():
    with Store(DB) as store:
        yield Results(store)


def only_section(results):
    (section,) = read_sections(results.store)
    return section


def rows(results):
    return {row.name: row for row in only_section(results).workloads[0].rows}


def marks(results):
    (history,) = only_section(results).histories
    return [point.regression is not None for point in history]


@pytest.mark.parametrize(
    "other",
    [
        {"target": "sm_89"},
        {"flags": ("--x",)},
        {"device": "B"},
        {"timer": "host"},
        {"exactly_as": "default"},
    ],
)
def test_environments_are_kept_apart_with_the_latest_first(results, other):
    results.run(timed(results.dispatch("a"), 10))
    results.run(timed(results.dispatch("a", **other), 50))
    histories = [section.histories for section in read_sections(results.store)]
    assert [(point.speedup, point.regression) for ((point,),) in histories] == [
        (2, None),
        (10, None),
    ]


def test_inputs_have_their_own_rows_and_share_a_history(results):
    a = results.dispatch("a")
    results.run(timed(a, 10, calls=3), inputs=("one.mlir",))
    results.run(timed(a, 11, name="b"), inputs=("two.mlir",))
    section = only_section(results)
    shown = [
        (workload.title, row.name, row.history)
        for workload in section.workloads
        for row in workload.rows
    ]
    assert shown == [("two.mlir", "b", 0), ("one.mlir", "a", 0)]
    assert len(section.histories[0]) == 2


def test_each_dispatch_has_its_latest_figures(results):
    a, b, c = map(results.dispatch, "abc")
    results.run(timed(a, 50), timed(b, 20), c, models=MODEL)
    results.run(timed(a, 55, default_us=110, vendor_us=40), command="compare")
    results.run(timed(a, 30, default_us=90), timed(b, None, default_us=200))  # b is only profiled
    assert {
        name: (row.figures.default_us, row.figures.tuned_us, row.vendor_us)
        for name, row in rows(results).items()
    } == {"a": (90, 30, 40), "b": (100, 20, None), "c": (100, None, None)}
    assert only_section(results).workloads[0].model_times == list(MODEL)


def test_a_win_does_not_carry_over_to_an_iree_that_only_profiled_it(results):
    results.run(timed(results.dispatch("a"), 50))
    results.run(results.dispatch("a", **NEWER))
    assert rows(results)["a"].figures.tuned_us is None
    assert marks(results) == [False, False]


def test_a_dispatch_that_a_newer_iree_no_longer_makes_leaves_the_model(results):
    results.run(results.dispatch("a"), results.dispatch("fused away"), models=MODEL)
    results.run(results.dispatch("a", **NEWER), command="compare")
    assert list(rows(results)) == ["a", "fused away"]
    results.run(results.dispatch("a", **NEWER), models=MODEL)
    assert list(rows(results)) == ["a"]


@pytest.mark.slow
def test_an_input_that_is_edited_in_place_shows_only_what_it_now_holds(invoke):
    def names_after_comparing(*sizes, options=()):
        Path("shapes.txt").write_text("".join(f"gemm:{m}x8x8,f32\n" for m in sizes))
        invoke("compare", "shapes.txt", "--device=local-sync", "--db", DB, *options)
        with Store(DB) as store:
            return sorted(name.partition("x")[0] for name in rows(Results(store)))

    assert names_after_comparing(4, 8) == ["gemm:4", "gemm:8"]
    assert names_after_comparing(4, 8, options=["--top=1"]) == ["gemm:4", "gemm:8"]
    assert names_after_comparing(4, 6) == ["gemm:4", "gemm:6"]


def test_an_edit_removes_the_models_time_and_keeps_what_was_only_not_timed_again(results):
    kept, gone, new = map(results.dispatch, ("kept", "gone", "new"))
    results.run(timed(kept, 50), gone, models=MODEL, holding=("kept", "gone"))
    results.run(gone, command="check", holding=("kept", "gone"))
    assert only_section(results).workloads[0].model_times == list(MODEL)
    results.run(new, holding=("kept", "new"))
    assert list(rows(results)) == ["kept", "new"]
    assert only_section(results).workloads[0].model_times == []


def test_a_history_follows_a_dispatch_through_formats_names_and_versions(results):
    results.run(timed(results.dispatch("a", "", iree_version="3.13.0"), 50), inputs=())
    results.run(timed(results.dispatch("a", "print"), 50))
    results.run(timed(results.dispatch("renamed", "print", **NEWER), 50))
    (history,) = only_section(results).histories
    assert [point.iree_version for point in history] == ["3.13.0", "3.14.0", "3.15.0"]
    assert list(rows(results)) == ["renamed"]


@pytest.mark.parametrize("conditions", [{}, {"ir": "one row in the store"}])
def test_dispatches_that_share_a_fingerprint_keep_their_own_histories(results, conditions):
    a, b = (results.dispatch(name, "print", **conditions) for name in "ab")
    results.run(timed(a, 10), timed(b, 50))
    results.run(timed(b, 50))
    c, d = (results.dispatch(name, "print", **conditions | NEWER) for name in "cd")
    results.run(timed(c, 10), timed(d, 50))
    speedups = [[point.speedup for point in history] for history in only_section(results).histories]
    assert speedups == [[10, 10], [2, 2, 2]]


@pytest.mark.parametrize(
    ("target", "speedups", "marked"),
    [
        ("sm_80", [2, 1.92, 2, 1.88], [3]),
        ("host", [2, 1.88, 2, 1.78], [3]),
        ("sm_80", [2, 2, 2, 3, 2.5], [4]),  # a gain that was lost again
        ("sm_80", [2, 2, 1.94, 1.88, 1.82], [3, 4]),  # a slow decline
        ("sm_80", [2, 2, 2.08, 2, 1.96], []),  # one lucky run
    ],
)
def test_a_regression_is_a_fall_in_the_speedup(results, target, speedups, marked):
    a = results.dispatch("a", target=target)
    for load, speedup in enumerate(speedups, 1):  # each run is slower than the last
        results.run(timed(a, 100 * load / speedup, default_us=100 * load))
    assert [place for place, is_marked in enumerate(marks(results)) if is_marked] == marked


def test_the_default_is_a_regression_only_where_a_run_tried_to_beat_it(results):
    results.run(timed(results.dispatch("a"), 50), at="2000-01-01 00:00:00")
    newer = results.dispatch("a", **NEWER)
    results.run(newer, at="2000-01-02 00:00:00")  # before its first trial
    results.search(newer, [120, 130])
    results.run(newer, command="compare")
    results.run(newer)
    assert marks(results) == [False, False, False, True]
    assert rows(results)["a"].regression == 0.5


def test_a_later_profile_of_a_winner_is_no_regression(results):
    a = results.dispatch("a")
    results.win(a, *results.search(a, [50]))
    results.run(timed(a, 50))
    results.run(a)
    assert marks(results) == [False, False]


def test_a_shared_search_serves_both_dispatches_and_counts_once(results):
    a, b = map(results.dispatch, "ab")
    winner, _ = results.search(a, [50, None])
    results.win(a, winner)
    results.win(b, winner)
    results.store.save_rewrite(b.dispatch_id, StoredRewrite("split-k parts=4", (), ""))
    results.run(timed(a, 50), timed(b, 40))
    (workload,) = only_section(results).workloads
    assert [(row.search, row.rewrite) for row in workload.rows] == [
        (a.dispatch_id, None),
        (a.dispatch_id, "split-k parts=4"),
    ]
    assert workload.trials == 2
    assert [(failure.cause, failure.count) for failure in workload.failures] == [
        (Cause.COMPILE_ERROR, 1)
    ]


def test_searches_that_no_run_logged_are_shown_apart(results):
    results.search(results.dispatch("piece"), [9, None, 7])
    assert list(rows(results)) == ["piece"]
    results.run(results.dispatch("a"))
    section = only_section(results)
    assert [[row.name for row in workload.rows] for workload in section.workloads] == [
        ["a"],
        ["piece"],
    ]
    (search,) = section.searches.values()
    assert (search.times_us, search.fastest.trial, search.winners) == ([9, None, 7], 3, {})


def test_each_dispatch_and_piece_has_the_winner_of_its_own_finals(results):
    own, sharer, whole, piece = map(results.dispatch, ("own", "sharer", "whole", "piece"))
    trials = results.search(own, [10, 12, 11], values=(1, 2, 3))
    results.win(own, trials[1])
    results.win(sharer, trials[2])
    _, chosen = results.search(piece, [5, 6], values=(4, 5))
    part = Piece(results.store.dispatch(piece.dispatch_id), chosen)
    results.store.save_rewrite(whole.dispatch_id, StoredRewrite("split", (part,), ""))
    searches = only_section(results).searches.values()
    found = {key: pick.knobs["tile"] for search in searches for key, pick in search.winners.items()}
    assert found == {own.dispatch_id: 2, sharer.dispatch_id: 3, piece.dispatch_id: 5}


def trial(time_us, status=Outcome.MEASURED, **knobs):
    return Trial(knobs, "", status, time_us)


def test_knobs_share_the_variance_of_log_time():
    grid = itertools.product((1, 0), (0, 1), range(100))
    found = effects(trial(math.exp(2 * a - b), a=a, b=b, idle=c, fixed=1) for a, b, c in grid)
    assert [effect.knob for effect in found] == ["a", "b"]
    assert [effect.share for effect in found] == pytest.approx([0.8, 0.2], abs=0.005)


def test_a_knob_gains_nothing_from_having_many_values():
    chance = random.Random(0)
    trials = [trial(chance.uniform(1, 9), many=i % 200, unique=i) for i in range(1000)]
    assert sum(effect.share for effect in effects(trials)) < 0.05  # uncorrected, it would be 1.2


def test_a_knob_gets_no_credit_for_the_pipeline_that_has_it():
    trials = [trial(1, pipeline="fast", stages=i % 2) for i in range(8)]
    trials += [trial(9, pipeline="slow")] * 8
    assert effects(trials) == [Effect("pipeline", pytest.approx(1))]


def test_no_knob_is_named_without_evidence():
    few = [trial(1 + i % 2, a=i % 2) for i in range(6)]
    assert effects(few + [replace(trial, status=Outcome.DUPLICATE) for trial in few]) == []
    assert effects(trial(5, a=i % 2) for i in range(20)) == []


def test_effects_are_averaged_over_the_searches_that_have_any():
    searches = [[Effect("a", 0.5), Effect("b", 0.3)], [], *[[Effect("a", 0.2)]] * 2]
    assert mean_effects(searches, [{"a": 8}, {"a": 4}, {"a": 4}]) == [
        Effect("a", pytest.approx(0.3), 4),
        Effect("b", pytest.approx(0.1), None),
    ]


def test_a_missing_or_empty_store_is_refused(invoke):
    assert "no results store" in invoke("report", "--db", DB, code=2).output
    with Store(DB) as store:
        Results(store).dispatch("never timed")
    assert "no results to report" in invoke("report", "--db", DB, code=2).output
    assert not Path("report.html").exists()


@pytest.mark.parametrize("page", ["results.db", "results.db-wal", "link.html"])
def test_the_page_never_replaces_the_store(results, invoke, page):
    results.run(results.dispatch("a"))
    Path("link.html").symlink_to(DB)
    assert "both the page and the store" in invoke("report", "--db", DB, "-o", page, code=2).output
    assert DB.read_bytes().startswith(b"SQLite")


def test_a_page_that_cannot_be_written_is_refused(invoke):
    assert "folder does not exist" in invoke("report", "-o", "absent/page.html", code=2).output


@pytest.mark.slow
def test_a_real_run_is_reported(invoke):
    shape = "gemm:32x32x32,f32"
    invoke("tune", shape, "--config=quick", "--trials=2", "--device=local-sync", "--db", DB)
    assert "Wrote page.html" in invoke("report", "--db", DB, "-o", "page.html").output
    with Store(DB) as store:
        (section,) = read_sections(store)
    ((row,),) = (workload.rows for workload in section.workloads)
    assert (row.figures.kind, row.figures.flops) == ("gemm", 2 * 32**3)
    assert len(section.searches[row.search].times_us) == 2
    assert section.histories[row.history][0].speedup  # whether it won or kept the default
