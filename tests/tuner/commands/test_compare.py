import json
import math
from pathlib import Path

import pytest

from candidates.spec.writer import render_spec
from tests.support.parts import miscompiling
from tests.support.programs import EASY_WIN, layers, saved, space_of, spec_of
from tuner.options import Options
from tuner.store import Store

pytestmark = pytest.mark.slow

CPU = "--device=local-sync"
GEMM = "gemm:32x64x16,f32,nn"


def test_a_stored_win_is_exported_as_tune_wrote_it_and_compared(invoke):
    flags = invoke("tune", *EASY_WIN, CPU, "--trials=2").stdout.splitlines()[-1]
    spec = Path("tuning_spec.mlir").rename("tuned.mlir").read_text()
    assert invoke("export", CPU).stdout.splitlines()[-1] == flags
    assert Path("tuning_spec.mlir").read_text() == spec

    found = json.loads(invoke("compare", *EASY_WIN, "gemm:8x8x8,f16", CPU, "--json").stdout)
    tuned, untuned = found["dispatches"]
    assert (found["format"], found["timer"], tuned["status"]) == (1, "host", "tuned")
    assert tuned["speedup"] == tuned["default_us"] / tuned["tuned_us"] > 1
    assert tuned["vendor_share"] == tuned["vendor_us"] / tuned["tuned_us"]
    assert (untuned["status"], untuned["tuned_us"]) == ("not-tuned", None)
    assert "run `iree-tune tune`" in untuned["reason"]
    assert (untuned["vendor_us"], untuned["vendor_reason"][-15:]) == (None, "routine for f16")
    assert found["mean_speedup"] == pytest.approx(math.sqrt(tuned["speedup"]))
    assert found["mean_vendor_share"] == pytest.approx(tuned["vendor_share"])


def test_a_spec_that_misses_a_models_dispatch_is_not_taken_for_tuning(invoke):
    spec = saved(render_spec([]), "spec.mlir")
    done = invoke("compare", saved(layers(16)), CPU, "--top=1", "--spec", spec)
    default, tuned, vendor, speedup, _ = done.stdout.splitlines()[1].split()[1:]
    assert (tuned, speedup) == ("-", "1.00x")
    assert "-" not in (default, vendor)
    assert "leaves its binary unchanged" in done.stdout
    with Store(Options().db) as store:
        ((logged,),) = (run.measurements for run in store.runs.all())
    assert (logged.tuned_us, logged.vendor_us > 0) == (None, True)


def test_a_wrong_tuned_kernel_fails_and_gets_no_time(invoke):
    spec = saved(spec_of(GEMM, "host", space_of(GEMM).candidate(0).config), "spec.mlir")
    done = invoke(
        "compare", GEMM, CPU, "--spec", spec, "--json", code=1, kernels=miscompiling(bool)
    )
    (found,) = json.loads(done.stdout)["dispatches"]
    assert found["status"] == "failed"
    assert (found["tuned_us"], found["speedup"], found["vendor_share"]) == (None, None, None)
    assert "wrong-result" in found["reason"]
    assert found["default_us"] and found["vendor_us"]
