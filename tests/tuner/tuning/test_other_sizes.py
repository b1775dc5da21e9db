"""A dynamic winner is raced at sizes that it was not tuned for."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.llama_layer import Layer, layer_module
from tests.support.programs import SLOW_DEFAULT, inventory, replaced, saved
from tuner.failures import Cause
from tuner.measure.device_worker import DeviceWorker
from tuner.options import Options
from tuner.results.trial import Outcome, Trial
from tuner.system import host
from tuner.tuning.finals import Contender, Finals
from tuner.tuning.other_sizes import OtherSizes
from tuner.workspace.plan import make_plan

pytestmark = pytest.mark.slow

GEMM = "gemm:?x96x64,f32,nn"


def other_rows(dispatch):
    return [case.arguments[0].shape[-2] for case in dispatch.other_cases]


@pytest.mark.parametrize(
    ("shape", "dim", "rows"),
    [
        ("gemm:?x1024x1024", "512", [1, 31, 127, 2048]),
        ("gemm:?x1024x1024", "1", [512]),
        ("gemm:?x1024x1024", "1,4096", [31, 1023, 16384]),
        ("gemm:?x?x?", "2048", [1, 31, 511, 4096]),
        ("gemm:64x64x64", "512", []),
    ],
)
def test_the_other_sizes_lie_on_both_sides_and_cost_a_few_times_as_much(shape, dim, rows):
    assert other_rows(inventory(shape, dims=[dim]).dispatches[0]) == rows


def test_they_keep_to_a_models_promises_and_to_the_machines_memory(monkeypatch):
    layer = saved(layer_module(Layer(heads=2, key_heads=1, head_size=16, hidden=64)))
    rows = [row for d in inventory(layer, dims=["256"]).dispatches for row in other_rows(d)]
    assert min(rows) < 256 < max(rows) and all(row % 32 == 0 for row in rows)

    monkeypatch.setattr(host, "memory_bytes", lambda: 2**31)
    options = Options(device=("local-sync",), dim=("16384",))
    with make_plan(["gemm:?x1024x64,f32"], options, to_measure=True) as plan:
        assert other_rows(plan.inventory.dispatches[0]) == [1, 31, 4095]


@pytest.fixture
def hold_finals(open_measurer):
    """Each contender is one kernel, launched so many times at the tuned size, and at some rows."""
    plan, measurer = open_measurer(GEMM, dim=("64",))
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as prepared:

        def repeated(times, times_at_rows, rows):
            loop = "%count = arith.index_cast %launches : i32 to index"
            repeating = f"""%asked = arith.index_cast %launches : i32 to index
              %usual = arith.constant {times} : index
              %unusual = arith.constant {times_at_rows} : index
              %rows = arith.constant {rows} : index
              %is_there = arith.cmpi eq, %number0, %rows : index
              %times = arith.select %is_there, %unusual, %usual : index
              %count = arith.muli %asked, %times : index"""
            return measurer.builder.build(replaced(prepared.harness, loop, repeating), None)

        benchmark = replace(prepared, default=repeated(8, 8, 0))

        def hold(**kernels):
            trials = {name: Trial({}, name, Outcome.MEASURED, 1.0) for name in kernels}
            contenders = [
                Contender(trials[name], "", {benchmark: repeated(*kernel)})
                for name, kernel in kernels.items()
            ]
            with OtherSizes(measurer, plan.checks) as sizes:
                finals = Finals(measurer, [benchmark], 0, race_at_other_sizes=sizes.race)
                win = finals.choose(contenders)
            (score,) = win.scores.values()
            slowed = [size.operands[0] for size in score.other_sizes if size.is_slower]
            return win.trial.config, slowed, {t.config: f.cause for t, f in finals.disqualified}

        yield hold


def test_a_finalist_that_harms_no_size_wins_over_quicker_ones_that_do(hold_finals):
    found = hold_finals(small=(1, 32, 31), large=(1, 32, 512), idle=(1, 0, 512), even=(3, 3, 0))
    assert found == ("even", [], {"idle": Cause.WRONG_RESULT})


def test_if_all_that_gain_do_harm_the_least_harmful_wins(hold_finals):
    found = hold_finals(worse=(1, 256, 512), better=(2, 24, 31), no_gain=(12, 12, 0))
    assert found == ("better", [31], {})


def test_a_winners_harm_is_reported(invoke):
    class SlowAt31(DeviceWorker):
        def race(self, workload, *arguments):
            factor = 1.9 if workload.scalars[0] == 31 else 0.5
            return [(us, factor * us) for us, _ in super().race(workload, *arguments)]

    options = "--dim=64", "--device=local-sync", "--trials=1", "--report=report.json"
    printed = " ".join(invoke("tune", GEMM, SLOW_DEFAULT, *options, worker=SlowAt31).stdout.split())
    (result,) = json.loads(Path("report.json").read_text())["dispatches"]
    verdicts = {size["operands"][0]: size["is_slower"] for size in result["other_sizes"]}
    assert (result["status"], verdicts) == ("tuned", {1: False, 15: False, 31: True, 512: False})
    assert "1.90x at 31" in result["reason"] and result["reason"] in printed
