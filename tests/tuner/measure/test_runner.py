"""Several devices, of which some are slow, drifting or failing. Each is a real CPU worker."""

import json
import os
import signal
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.programs import EASY_WIN, SABOTAGE
from tuner.compiler.kernels import Kernel
from tuner.device.workload import KernelTime
from tuner.errors import DeviceError, DeviceLostError, DispatchError, MachineError
from tuner.failures import Cause, Failure
from tuner.measure.calibration import RECHECK_S, Calibration
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.policy import CPU
from tuner.measure.runner import MAX_FAILURES, Runner
from tuner.system import host

GEMM = "gemm:32x64x16,f32,nn"
FAULT, WRONG = Failure(Cause.DEVICE_FAULT, "a fault"), Failure(Cause.WRONG_RESULT, "wrong")


class Named:
    def __init__(self, name, node=""):
        self.device = SimpleNamespace(name=name, node=node)


def fleet_of(names):
    notices = []
    return Runner(list(map(Named, names)), CPU, notices.append), notices


def answering(answers, asked):
    def job(worker):
        asked.append(worker.device.name)
        if isinstance(answer := answers[worker.device.name], Exception):
            raise answer
        return answer

    return job


@given(st.lists(st.sampled_from([DeviceError("broken"), DeviceLostError("gone")]), max_size=5))
def test_work_gets_past_any_number_of_bad_devices_and_they_are_retired(faults):
    answers = dict(enumerate([*faults, "done"]))
    runner, notices = fleet_of(answers)
    for _ in range(MAX_FAILURES * len(answers)):
        assert runner.run(answering(answers, [])) == "done"
    assert [each.device.name for each in runner.in_service] == [len(faults)]
    assert len(notices) == len(faults)


@pytest.mark.parametrize(
    ("answers", "result", "asked"),
    [
        ({"a": FAULT, "b": "done", "c": FAULT}, "done", "ab"),
        ({"a": FAULT, "b": FAULT, "c": "done"}, FAULT, "ab"),
        ({"a": DeviceError(), "b": FAULT}, FAULT, "ab"),
        ({"a": WRONG, "b": "done"}, WRONG, "a"),
    ],
)
def test_a_fault_gets_a_second_opinion_and_a_wrong_result_none(answers, result, asked):
    (runner, notices), names = fleet_of(answers), []
    assert (runner.run(answering(answers, names)), "".join(names), notices) == (result, asked, [])


def test_a_job_that_fails_everywhere_retires_nothing_and_losing_all_ends_the_run():
    runner, _ = fleet_of("ab")
    for _ in range(2 * MAX_FAILURES):
        with pytest.raises(DispatchError, match="too large"):
            runner.run(answering(dict.fromkeys("ab", DeviceError("too large")), []))
    assert len(runner.in_service) == 2
    for _ in range(2):
        with pytest.raises(MachineError, match="No device is left"):
            runner.run(answering(dict.fromkeys("ab", DeviceLostError("gone")), []))


def test_a_kernel_goes_to_the_node_that_has_it_cached():
    runner = Runner([Named("a", "first"), Named("b", "second")], CPU, print)
    assert [runner.run(lambda e: e.device.name, near) for near in ("second", "", "x")] == [*"baa"]


@pytest.fixture
def two_workers(open_measurer):
    plan, measurer = open_measurer(GEMM, workers=2)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        yield measurer, benchmark


def test_times_are_on_one_scale_whatever_the_device_and_its_drift(two_workers):
    measurer, benchmark = two_workers
    notices, kernel, now_s = [], Kernel(b"twice as fast"), [0]

    class Drifting(Named):
        def __init__(self, *slowdowns):
            super().__init__("drifting")
            self.turn, self._slowdowns = nullcontext(), iter(slowdowns)

        def measure(self, _, binary, *__):
            time_us = benchmark.default_us * next(self._slowdowns)
            return KernelTime(time_us / 2 if binary == kernel.binary else time_us)

    first, second = Drifting(1, 1, 3, 1, 1, 1.5, 1.6, 1.5, 1.5), Drifting(2, 2)
    runner = Runner([first, second], measurer.runner.policy, notices.append)
    shared = Calibration(replace(benchmark, timed_on=first), runner, clock=lambda: now_s[0])
    # As before; after one slow reading; after a lasting change; and on a slower device.
    for worker, noticed in (first, 0), (first, 0), (first, 1), (second, 1):
        runner.in_service = [worker]
        now_s[0] += RECHECK_S
        (timing,) = shared.measure(kernel, [float("inf")])
        assert (timing.time_us, len(notices)) == (pytest.approx(benchmark.default_us / 2), noticed)
    assert "+50%" in notices[0]


def test_a_failure_is_the_device_s_where_the_default_fails_too(two_workers, monkeypatch):
    measurer, benchmark = two_workers
    wrong = measurer.builder.build(SABOTAGE["wrong"](benchmark.harness), None)
    assert Calibration(benchmark, measurer.runner).measure(wrong, [1e9]).cause is Cause.WRONG_RESULT
    monkeypatch.setattr(measurer.runner.workers[0], "measure", lambda *_: WRONG)
    assert isinstance(
        Calibration(benchmark, measurer.runner).measure(benchmark.default, [1e9])[0], KernelTime
    )
    with pytest.raises(DeviceError, match="default no longer passes"):
        Calibration(benchmark, Runner(measurer.runner.workers[:1], CPU, print)).measure(
            benchmark.default, [1e9]
        )


def test_a_worker_that_is_killed_from_outside_costs_no_trial(two_workers):
    measurer, benchmark = two_workers
    os.kill(measurer.runner.workers[0]._worker._process._child.pid, signal.SIGKILL)
    assert isinstance(
        benchmark.measure(measurer.runner.workers[0], benchmark.default)[0], KernelTime
    )


@pytest.mark.skipif(host.core_count() < 2, reason="each worker needs a core")
def test_a_run_retires_a_worker_that_keeps_failing_and_loses_no_trial(invoke, monkeypatch):
    measure, calls = DeviceWorker.measure, Counter()

    def failing_after_a_while(worker, *arguments, **options):
        calls[worker.device.place] += 1
        is_broken = worker.device.place == "worker 1" and calls["worker 1"] > 2
        return FAULT if is_broken else measure(worker, *arguments, **options)

    monkeypatch.setattr(DeviceWorker, "measure", failing_after_a_while)
    done = invoke("tune", *EASY_WIN, *["--device=local-sync"] * 2, "--trials=8", "--json")
    (result,) = json.loads(done.stdout)["dispatches"]
    assert (result["status"], result["trials"], result["failures"]) == ("tuned", 8, {})
    assert "Going on without local-sync [worker 1]: it keeps failing" in done.stderr
