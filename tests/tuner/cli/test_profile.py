import json

import pytest

from tests.support.programs import layers, saved

CPU = "--device=local-sync"


@pytest.mark.slow
def test_a_profile_gives_times_shares_and_rates(invoke):
    found = json.loads(invoke("list", saved(layers(128)), "--profile", CPU, "--json").stdout)
    everything = [*found["dispatches"], *found["skipped"]]
    total_us = sum(dispatch["calls"] * dispatch["time_us"] for dispatch in everything)
    for dispatch in everything:
        assert dispatch["share"] == pytest.approx(
            dispatch["calls"] * dispatch["time_us"] / total_us
        )
        assert dispatch["gb_per_s"] > 0 and dispatch["roofline_us"] > 0
    for dispatch in found["dispatches"]:
        assert dispatch["tflops"] == pytest.approx(dispatch["flops"] / dispatch["time_us"] / 1e6)
