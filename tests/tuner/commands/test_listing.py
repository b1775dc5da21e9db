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


@pytest.mark.slow
def test_list(invoke):
    listing = json.loads(invoke("list", saved(layers(64)), "--target=gfx942", "--json").stdout)
    assert listing["format"] == 1
    assert [(dispatch["kind"], dispatch["calls"]) for dispatch in listing["dispatches"]] == [
        ("gemm", n) for n in (2, 1, 1)
    ]
    assert all(row["where"] and row["reason"] for row in listing["skipped"])
    table = invoke("list", "model.mlir", "--top=1", "--db=unused.db", "--seed=1").stdout
    assert (table.count("_matmul_"), " \n" in table) == (1, False)
