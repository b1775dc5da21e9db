"""A rewrite on its way through a run, and through the commands that read its spec."""

import json
from functools import partial
from pathlib import Path

import pytest

from tests.support.programs import saved
from tests.support.rewrites import MODEL
from tests.support.scripted import model_taking, timing
from tuner.options import Options
from tuner.store import Store

FLAG = "--iree-preprocessing-transform-spec-filename"


def favouring_splits(race):
    """By invented times, for the model too: in truth, a split this small slows it a little."""
    return timing(lambda _, binary, __: 1.0 if b"piece_0" in binary else 3.0, race=race)


@pytest.mark.slow
def test_a_split_that_slows_the_model_is_dropped_and_the_report_says_so(invoke):
    slower, faster = model_taking(1.0, 3.0), model_taking(3.0, 1.0)
    races = iter([slower, faster, slower])  # with the spec, without it, and with it again
    invoke = partial(invoke, worker=favouring_splits(lambda *given: next(races)(*given)))
    common = saved(MODEL), "--device=local-sync", "--json"
    report = json.loads(invoke("tune", *common, "--split-k", "--trials=1").stdout)
    result, (model,) = report["dispatches"][0], report["models"]
    assert result["rewrite"] is None and "takes 3 ms, and 1 ms without" in result["reason"]
    assert model["speedup"] is None and "every entry was dropped" in model["note"]


@pytest.mark.slow
def test_a_split_that_wins_is_written_proven_compared_checked_and_upgraded(invoke):
    invoke = partial(invoke, worker=favouring_splits(model_taking(3.0, 1.0)))
    common = saved(MODEL), "--device=local-sync", "--json"
    report = json.loads(invoke("tune", *common, "--split-k", "--trials=1").stdout)
    result, (model,) = report["dispatches"][0], report["models"]
    assert (result["status"], result["default_us"], result["tuned_us"]) == ("tuned", 3, 1)
    rewrite = result["rewrite"]
    assert (rewrite["kind"], rewrite["knobs"]) == ("split-k", {"parts": 2})
    assert [piece["trials"] for piece in rewrite["pieces"]] == [1, 0]
    assert report["proven"]
    assert model["error"]["relative"] < 1e-5
    spec = Path("tuning_spec.mlir").absolute()
    assert report["apply_flags"][-1] == f"{FLAG}={spec}"
    assert f"{FLAG}=THIS_FILE" in spec.read_text()

    compared = json.loads(invoke("compare", *common).stdout)["dispatches"][0]
    assert (compared["is_rewritten"], compared["tuned_us"]) == (True, 1)
    assert "cannot be kept" in invoke("tune", *common, f"--start-spec={spec}", code=2).stderr

    invoke("merge", spec, spec, "-o", "merged.mlir")
    checked = json.loads(invoke("check", "merged.mlir", *common, "--tolerance=1000%").stdout)
    assert [(entry["is_rewrite"], entry["applied"]) for entry in checked["entries"]][-1] == (
        True,
        1,
    )
    assert checked["dispatches"][0]["speedup"]
    elsewhere = json.loads(invoke("check", spec, "gemm:8x8x8,f32", "--json", code=1).stdout)
    assert {entry["status"] for entry in elsewhere["entries"]} == {"dead"}

    upgraded = json.loads(invoke("upgrade", *common, "--no-model-run").stdout)["dispatches"][0]
    assert (upgraded["earlier"]["fate"], upgraded["rewrite"]["knobs"]) == ("held", {"parts": 2})
    assert [piece["trials"] for piece in upgraded["rewrite"]["pieces"]] == [1, 0]

    invoke("tune", *common, "--no-rewrites", "--no-model-run", "--trials=1")
    with Store(Options().db) as store:
        assert [rewrite.label for rewrite in store.rewrites().values()] == ["split-K in 2 parts"]


@pytest.mark.parametrize(("asked", "other"), [("--split-k", "--exact"), ("--pad", "--no-rewrites")])
def test_options_that_contradict_a_rewrite_are_refused(invoke, asked, other):
    error = invoke("tune", "gemm:8x8x8", asked, other, code=2).stderr
    assert f"{asked} contradicts {other}" in error
