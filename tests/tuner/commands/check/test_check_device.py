"""The check on a device. Kernels are really verified, but their times are given."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from candidates.spec.writer import render_spec
from tests.support.programs import SABOTAGE, replaced, saved
from tests.support.specs import ours
from tuner.compiler.kernels import KernelBuilder
from tuner.failures import Cause, Failure
from tuner.measure.device_worker import DeviceWorker
from tuner.options import Options
from tuner.store import Store

pytestmark = pytest.mark.slow

GEMM, OTHER = "gemm:32x64x16,f32,nn", "gemm:64x32x16,f32,nn"
BASELINE = Path("baseline.json")


@pytest.fixture
def rests_s(monkeypatch):
    """Takes the place of the clock."""
    rests = []
    monkeypatch.setattr("tuner.commands.check.measuring.time", SimpleNamespace(sleep=rests.append))
    return rests


@pytest.fixture
def check(invoke, rests_s):
    """`gains` are those of the process runs in turn. The last one goes on."""

    def run(gains, *arguments, spec=None, inputs=(GEMM,), code=0, **parts):
        class Scripted(DeviceWorker):
            restarts = 0

            def restart(self):
                self.restarts += 1

            def race(self, workload, binaries, timeout_s, swaps):
                gain = gains[min(self.restarts, len(gains) - 1)]
                result = super().race(workload, binaries, timeout_s, swaps[:1])
                if isinstance(result, Failure):
                    return result
                return gain() if callable(gain) else [(10.0, 10 / gain)] * len(swaps)

        command = "check", saved(spec or ours(GEMM), "spec.mlir"), *inputs, "--device=local-sync"
        done = invoke(*command, "--json", *arguments, code=code, worker=Scripted, **parts)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def outcome(report):
    (only,) = report["dispatches"]
    return only["status"], only["rounds"]


def test_a_baseline_is_written_held_to_and_replaced(check):
    held = f"--baseline={BASELINE}"
    assert outcome(check([2], held, "--update-baseline")) == ("accepted", 105)
    assert outcome(check([1.9], held)) == ("passed", 21)
    slowed = check([1.5], held, code=1)
    assert outcome(slowed) == ("regressed", 105)
    assert slowed["dispatches"][0]["entries"] == [slowed["entries"][0]["name"]]
    assert outcome(check([1.5], held, "--tolerance=40%")) == ("passed", 21)

    emptied = check([1], held, spec=render_spec([]), code=1)
    assert "no entry applies" in emptied["dispatches"][0]["reason"]
    assert "none of these dispatches" in check([2], held, inputs=[OTHER], spec=ours(OTHER), code=2)
    before = BASELINE.read_text()
    check([2], held, "--update-baseline", spec=ours(OTHER), code=1)
    assert BASELINE.read_text() == before
    with Store(Options().db) as store:
        assert [run.measurements[0].tuned_us for run in store.runs.all()][:2] == [5, 10 / 1.9]


def test_a_spell_of_noise_is_measured_again_and_a_lasting_one_is_inconclusive(check):
    assert outcome(check([0.5, 2]))[0] == "passed"
    wild = [lambda: [(10.0, 5.0), (10.0, 20.0)] * 10]
    assert check(wild)["status"] == "inconclusive"
    assert "too noisy" in check(wild, "--strict", code=3)["dispatches"][0]["reason"]


@pytest.mark.parametrize("update", [[], ["--update-baseline"]])
def test_busy_neighbours_on_a_cpu_are_waited_out(check, rests_s, update):
    def gain():
        return [(10.0, 20.0 if sum(rests_s) < 10 else 5.0)] * 21

    report = check([gain], *update, *(f"--baseline={BASELINE}" for _ in update))
    assert (report["status"], report["dispatches"][0]["speedup"] > 1) == ("passed", True)


def test_an_update_keeps_the_figures_of_what_it_does_not_time(check):
    common = {"spec": ours(GEMM, OTHER), "inputs": [GEMM, OTHER]}
    check([2], f"--baseline={BASELINE}", "--update-baseline", **common)
    check([3], f"--baseline={BASELINE}", "--update-baseline", "--top=1", **common)
    assert sorted(row["speedup"] for row in json.loads(BASELINE.read_text())["dispatches"]) == [
        2,
        3,
    ]

    alone = check([0.5], f"--baseline={BASELINE}", "--update-baseline")
    assert "100% longer than with IREE's default" in alone["dispatches"][0]["reason"]
    assert alone["notes"] == [f"The baseline also has {OTHER}, which the inputs lack."]
    both = check([3], f"--baseline={BASELINE}", "--flag=--iree-opt-level=O1", **common)
    assert [dispatch["baseline_speedup"] for dispatch in both["dispatches"]] in ([0.5, 2], [0.5, 3])
    assert both["notes"] == ["The baseline was taken with other flags."]


@pytest.mark.parametrize("update", [[], ["--update-baseline"]])
def test_a_baseline_from_another_device_is_refused_and_kept(check, update):
    text = json.dumps({"format": 1, "device": "NVIDIA H100", "dispatches": []})
    BASELINE.write_text(text)
    assert "another device: NVIDIA H100" in check([2], f"--baseline={BASELINE}", *update, code=2)
    assert BASELINE.read_text() == text


@pytest.mark.parametrize(
    ("wrong_with_spec", "wrong_without", "status"),
    [(True, False, "wrong"), (False, True, "passed"), (True, True, "wrong")],
)
def test_a_wrong_kernel_fails_unless_it_is_irees_own(check, wrong_with_spec, wrong_without, status):
    class Sabotaged(KernelBuilder):
        def build(self, harness, spec):
            is_wrong = wrong_with_spec if spec else wrong_without
            return super().build(SABOTAGE["wrong"](harness) if is_wrong else harness, spec)

    assert outcome(check([2], code=int(status == "wrong"), kernels=Sabotaged)) == (status, None)


def test_a_fault_must_recur_to_fail(check):
    fault = Failure(Cause.HANG, "no answer")
    turns = iter([fault, [(2.0, 1.0)] * 21])
    assert check([lambda: next(turns)])["status"] == "passed"
    assert "hang" in check([lambda: fault], code=1)["dispatches"][0]["reason"]


def test_a_damaged_store_does_not_stop_a_check(check):
    db = Path(saved("my notes\n" * 100, "notes.db"))
    assert check([2], f"--db={db}")["status"] == "passed"
    assert replaced(db.read_text(), "my notes\n", "") == ""
