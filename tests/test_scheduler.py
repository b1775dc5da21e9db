"""Profiling a model, and sharing a run's trials among its dispatches."""

import json
from collections import Counter

import pytest
from programs import SLOW_DEFAULT, layers, saved

from tuner import lab
from tuner.budget import Budget
from tuner.campaign import Campaign
from tuner.search import Search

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


@pytest.fixture
def asked(monkeypatch):
    """The dispatch of each trial. Time runs out after 30, however quick the machine is."""
    names, ask = [], Campaign.ask

    def recording(campaign, seeds):
        names.append(campaign.lead.dispatch.name)
        return ask(campaign, seeds)

    monkeypatch.setattr(Campaign, "ask", recording)
    monkeypatch.setattr(Budget, "remaining_s", property(lambda _: 0 if len(names) > 30 else 1e6))
    return names


def test_trials_go_where_a_models_time_is(asked, invoke):
    done = invoke("tune", saved(layers(128)), SLOW_DEFAULT, CPU, "--time=99", "--jobs=2", "--json")
    square, _, thin, _ = json.loads(done.stdout)["dispatches"]
    trials = Counter(asked)
    assert trials[square["name"]] > 2 * trials[thin["name"]] > 0


def test_searches_overlap_beside_a_device_and_seed_one_another(invoke, monkeypatch):
    start, suggest, seeds = lab.Lab.__init__, Search.suggest, []

    def as_if_on_a_gpu(self, *arguments):
        start(self, *arguments)
        self.measures_on_host = False

    monkeypatch.setattr(lab.Lab, "__init__", as_if_on_a_gpu)
    monkeypatch.setattr(
        Search, "suggest", lambda s, knobs: seeds.append(knobs) or suggest(s, knobs)
    )
    done = invoke("tune", LARGE, SIMILAR, SLOW_DEFAULT, CPU, "--trials=16", "--jobs=2", "--json")
    results = json.loads(done.stdout)["dispatches"]
    assert [(each["trials"], each["failures"]) for each in results] == [(16, {})] * 2
    tried = json.loads(invoke("trials", "--json").stdout)["dispatches"]
    knobs = [[trial["knobs"] for trial in each["trials"]] for each in tried]
    assert any(all(seed in each for each in knobs) for seed in seeds)
