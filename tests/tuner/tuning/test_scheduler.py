"""Profiling a model, and sharing a run's trials among its dispatches."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.programs import layers, saved
from tuner.commands import tune as run
from tuner.measure import policy
from tuner.measure.profile import Profile, weights_of
from tuner.program.invocation import Invocation
from tuner.program.source import Source
from tuner.search import Search
from tuner.tuning import decision as group_tuning
from tuner.tuning import time_reserve
from tuner.tuning.loop import TrialLoop
from tuner.tuning.task import Prospect
from tuner.tuning.task_search import FIRST_TRIALS, Campaign
from tuner.workspace.budget import Budget

CPU = "--device=local-sync"
LARGE, SIMILAR = "gemm:192x192x192,f32,nn", "gemm:192x192x96,f32,nn"


def test_a_profile_gives_times_shares_and_rates(invoke):
    found = json.loads(invoke("list", saved(layers(128)), "--profile", CPU, "--json").stdout)
    everything = [*found["dispatches"], *found["skipped"]]
    total_us = sum(each["calls"] * each["time_us"] for each in everything)
    for each in everything:
        assert each["share"] == pytest.approx(each["calls"] * each["time_us"] / total_us)
        assert each["gb_per_s"] > 0 and each["roofline_us"] > 0
    for each in found["dispatches"]:
        assert each["tflops"] == pytest.approx(each["flops"] / each["time_us"] / 1e6)


def test_the_top_is_by_time_and_calls(invoke, monkeypatch):
    monkeypatch.setattr(Profile, "time_us", lambda _, case: case.flops or 1)
    done = invoke("tune", saved(layers(16)), CPU, "--top=1", "--time=0.01", "--json")
    (result,) = json.loads(done.stdout)["dispatches"]
    assert (result["kind"], result["calls"]) == ("gemm", 2)


@pytest.fixture
def as_if_on_a_gpu(monkeypatch):
    monkeypatch.setattr(policy, "CPU", replace(policy.CPU, overlaps=True))


@pytest.fixture
def events(monkeypatch):
    """No real time counts. A trial takes a second of 36, and finals 6 where 8 are expected."""
    found, ask = [], Campaign.ask

    def asking(self):
        found.append(("trial", self.lead.dispatch.name))
        return ask(self)

    def no_finalists(self):
        found.append(("finals", self.lead.dispatch.name))
        return []

    def as_the_default(self, _, campaign, candidate):
        self._compiled(campaign, candidate, campaign.lead.default)

    def six_to_one(_, dispatches, target, *__):
        """With its three calls, the square GEMM takes six times as long as the thin one."""
        times_us = {each.cases[0]: 2000 if "64x64x64" in each.name else 1000 for each in dispatches}
        return Profile(target, times_us)

    def remaining_s(_):
        return 36 - sum(1 if event == "trial" else 6 for event, _ in found)

    monkeypatch.setattr(run, "measure_profile", six_to_one)
    monkeypatch.setattr(Campaign, "ask", asking)
    monkeypatch.setattr(Campaign, "finalists", no_finalists)
    monkeypatch.setattr(TrialLoop, "_start_compile", as_the_default)
    monkeypatch.setattr(Budget, "remaining_s", property(remaining_s))
    monkeypatch.setattr(time_reserve, "_PROOF_S", 0)
    monkeypatch.setattr(time_reserve, "expected_seconds", lambda *_: 8)
    return found


def test_trials_go_where_the_time_is_and_the_smaller_search_ends_first(events, invoke):
    invoke("tune", saved(layers(64)), CPU, "--time=36", "--jobs=1")
    square, thin = dict.fromkeys(name for _, name in events)
    assert "64x64x64" in square
    assert events.count(("trial", square)) > 2 * events.count(("trial", thin))
    assert ("trial", square) in events[events.index(("finals", thin)) :]
    assert events[-1] == ("finals", square)
    assert -4 <= Budget(36).remaining_s <= 4  # the trials of one batch


def test_trials_go_to_the_shape_that_a_file_calls_most(events, invoke):
    Path("log").write_text(f"{LARGE}\n" + f"{SIMILAR}\n" * 20)
    invoke("tune", "log", CPU, "--time=36", "--jobs=1")
    assert events.count(("trial", SIMILAR)) > 2 * events.count(("trial", LARGE)) > 0


@given(st.floats(2, 100), st.integers(0, 300))
def test_however_many_trials_were_shared_the_larger_search_has_the_better_outlook(ratio, trials):
    call = Invocation(Source("model", ""), "main", (), ())
    weights = weights_of({call: 1 + ratio})
    small, large = (Prospect([], {call: time_us}, 1, False) for time_us in (1, ratio))
    for each in small, large:
        each.campaign = SimpleNamespace(asked=FIRST_TRIALS, remaining_share=1)
    for _ in range(trials):
        max(small, large, key=lambda each: each.promise(weights)).campaign.asked += 1
    assert large.outlook(weights) > small.outlook(weights)


@pytest.mark.slow
@pytest.mark.usefixtures("as_if_on_a_gpu")
def test_searches_overlap_beside_a_device_and_learn_from_one_another(invoke, monkeypatch):
    find, found = group_tuning.similar_results, []
    monkeypatch.setattr(
        group_tuning, "similar_results", lambda *a: found.append(find(*a)) or found[-1]
    )
    done = invoke("tune", LARGE, SIMILAR, CPU, "--trials=16", "--jobs=2", "--json")
    results = json.loads(done.stdout)["dispatches"]
    assert [(each["trials"], each["failures"]) for each in results] == [(16, {})] * 2
    assert (found[0], len(found[-1])) == ([], 1)


@pytest.mark.parametrize(
    ("options", "stops"),
    [([], True), (["--trials=12"], False), (["--trials=12", "--min-gain=5%"], True)],
)
def test_a_search_stops_early_unless_its_trials_are_named(
    options, stops, events, invoke, monkeypatch
):
    monkeypatch.setattr(Search, "further_gain", property(lambda _: 1 if len(events) < 8 else 0.001))
    invoke("tune", LARGE, CPU, "--jobs=1", *options)
    assert events.count(("trial", LARGE)) == (8 if stops else 12)
