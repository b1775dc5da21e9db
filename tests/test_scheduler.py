"""Profiling a model, and sharing a run's trials among its dispatches."""

import json

import pytest
from programs import layers, saved

from tuner import lab, timetable
from tuner.budget import Budget
from tuner.campaign import Campaign
from tuner.search import Search

CPU = "--device=local-sync"
LARGE, SIMILAR = "gemm:48x64x64,f32,nn", "gemm:48x64x32,f32,nn"


def test_a_profile_gives_times_shares_and_rates(invoke):
    found = json.loads(invoke("list", saved(layers(128)), "--profile", CPU, "--json").stdout)
    everything = [*found["dispatches"], *found["skipped"]]
    total_us = sum(each["calls"] * each["time_us"] for each in everything)
    for each in everything:
        assert each["share"] == pytest.approx(each["calls"] * each["time_us"] / total_us)
        assert each["gb_per_s"] > 0 and each["roofline_us"] > 0
    for each in found["dispatches"]:
        assert each["tflops"] == pytest.approx(each["flops"] / each["time_us"] / 1e6)


@pytest.fixture
def as_if_on_a_gpu(monkeypatch):
    start = lab.Lab.__init__

    def overlapping(self, *arguments):
        start(self, *arguments)
        self.measures_on_host = False

    monkeypatch.setattr(lab.Lab, "__init__", overlapping)


@pytest.fixture
def events(monkeypatch):
    """Each trial takes a second of 36, and finals take 6 where 8 are expected."""
    found, ask, finalists = [], Campaign.ask, Campaign.finalists

    def noting(event, method):
        return lambda self, *rest: (
            found.append((event, self.lead.dispatch.name)) or method(self, *rest)
        )

    def remaining_s(_):
        return 36 - sum(1 if event == "trial" else 6 for event, _ in found)

    monkeypatch.setattr(Campaign, "ask", noting("trial", ask))
    monkeypatch.setattr(Campaign, "finalists", noting("finals", lambda self: finalists(self)[:0]))
    monkeypatch.setattr(Budget, "remaining_s", property(remaining_s))
    monkeypatch.setattr(timetable, "_PROOF_S", 0)
    monkeypatch.setattr(timetable, "expected_seconds", lambda *_: 8)
    return found


def test_trials_go_where_the_time_is_and_the_least_promising_search_ends_first(events, invoke):
    invoke("tune", saved(layers(64)), CPU, "--time=36", "--jobs=1")
    square, thin = dict.fromkeys(name for _, name in events)
    assert "64x64x64" in square
    assert events.count(("trial", square)) > events.count(("trial", thin))
    assert ("trial", square) in events[events.index(("finals", thin)) :]
    assert events[-1] == ("finals", square)
    assert -4 <= Budget(36).remaining_s <= 4  # the trials of one batch


@pytest.mark.usefixtures("as_if_on_a_gpu")
def test_searches_overlap_beside_a_device_and_seed_one_another(invoke, monkeypatch):
    suggest, seeds = Search.suggest, []
    monkeypatch.setattr(
        Search, "suggest", lambda s, knobs: seeds.append(knobs) or suggest(s, knobs)
    )
    done = invoke("tune", LARGE, SIMILAR, CPU, "--trials=12", "--jobs=2", "--json")
    results = json.loads(done.stdout)["dispatches"]
    assert [(each["trials"], each["failures"]) for each in results] == [(12, {})] * 2
    tried = json.loads(invoke("trials", "--json").stdout)["dispatches"]
    knobs = [[trial["knobs"] for trial in each["trials"]] for each in tried]
    assert any(all(seed in each for each in knobs) for seed in seeds)
