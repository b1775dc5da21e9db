"""What --start-spec and --exact hold a win to."""

import json
from pathlib import Path

import pytest

from tests.support.programs import EASY_WIN, SLOW_DEFAULT

pytestmark = pytest.mark.slow
CPU = "--device=local-sync"


@pytest.fixture
def tune(invoke):
    def run(*arguments, code=0):
        done = invoke("tune", *arguments, CPU, "--trials=2", "--json", code=code)
        return json.loads(done.stdout)

    return run


def test_a_spec_to_start_from_is_the_baseline_and_keeps_its_other_entries(tune, invoke):
    (first,) = tune(*EASY_WIN, "-o", "start.mlir")["dispatches"]
    other = "gemm:128x64x96,f32,nn"
    again, new = tune(*EASY_WIN, other, "--start-spec=start.mlir")["dispatches"]
    assert again["default_us"] < first["default_us"] / 1.5
    assert new["status"] == "tuned"
    exported = json.loads(invoke("export", "-o", "exported.mlir", "--json").stdout)["dispatches"]
    assert {result["name"] for result in exported} == {first["name"], new["name"]}
    in_place = invoke(
        "tune", other, SLOW_DEFAULT, CPU, "--trials=1", "--start-spec=tuning_spec.mlir"
    )
    assert "kept from tuning_spec.mlir" in in_place.stdout
    assert Path("tuning_spec.mlir").read_text().count("match.contraction") == 2
    compared = invoke("compare", *EASY_WIN, other, CPU, "--spec=tuning_spec.mlir", "--json")
    assert [dispatch["status"] for dispatch in json.loads(compared.stdout)["dispatches"]] == [
        "tuned"
    ] * 2


def test_exact_takes_only_the_defaults_very_bits(tune):
    floats, integers = tune(*EASY_WIN, "gemm:128x128x128,i8,nn", "--exact")["dispatches"]
    assert (floats["status"], floats["failures"]) == ("default-kept", {"inexact": 2})
    assert (integers["status"], integers["error"]) == ("tuned", {"largest": 0, "relative": 0})
