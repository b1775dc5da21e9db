"""Several devices, of which some fail."""

import json
import os
import signal
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.programs import EASY_WIN
from tuner.device.workload import KernelTime
from tuner.errors import DeviceError, DeviceLostError, DispatchError, MachineError
from tuner.failures import Cause, Failure
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.policy import CPU
from tuner.measure.runner import MAX_FAILURES, Runner
from tuner.system import host

GEMM = "gemm:32x64x16,f32,nn"
FAULT, WRONG = Failure(Cause.DEVICE_FAULT, "a fault"), Failure(Cause.WRONG_RESULT, "wrong")


class Named:
    def __init__(self, name, node=""):
        self.device = SimpleNamespace(name=name, node=node)


def runner_of(names):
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
    runner, notices = runner_of(answers)
    for _ in range(MAX_FAILURES * len(answers)):
        assert runner.run(answering(answers, [])) == "done"
    assert [worker.device.name for worker in runner.in_service] == [len(faults)]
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
    (runner, notices), names = runner_of(answers), []
    assert (runner.run(answering(answers, names)), "".join(names), notices) == (result, asked, [])


def test_a_job_that_fails_everywhere_retires_nothing_and_losing_all_ends_the_run():
    runner, _ = runner_of("ab")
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


@pytest.mark.slow
def test_a_worker_that_is_killed_from_outside_costs_no_trial(open_measurer):
    plan, measurer = open_measurer(GEMM)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        worker = benchmark.timed_on
        os.kill(worker._worker._process._child.pid, signal.SIGKILL)
        assert isinstance(benchmark.measure(worker, benchmark.default)[0], KernelTime)


@pytest.mark.slow
@pytest.mark.skipif(host.core_count() < 2, reason="each worker needs a core")
def test_a_run_retires_a_worker_that_keeps_failing_and_loses_no_trial(invoke):
    class FirstFailsSoon(DeviceWorker):
        calls = 0

        def measure(self, *arguments, **options):
            self.calls += 1
            is_broken = self.device.place == "worker 1" and self.calls > 2
            return FAULT if is_broken else super().measure(*arguments, **options)

    options = *["--device=local-sync"] * 2, "--trials=8", "--json"
    done = invoke("tune", *EASY_WIN, *options, worker=FirstFailsSoon)
    (result,) = json.loads(done.stdout)["dispatches"]
    assert (result["status"], result["trials"], result["failures"]) == ("tuned", 8, {})
    assert "Going on without local-sync [worker 1]: it keeps failing" in done.stderr


def test_devices_share_the_commonest_timer_and_a_gpu_without_cupti_is_reported():
    runner, notices = runner_of("abc")
    for worker, timer in zip(runner.workers, ("cupti", "host", "host"), strict=True):
        worker.device.uri, worker.open = "cuda://0", lambda timer=timer: timer
    assert (runner.open(), runner.in_service) == ("host", runner.workers[1:])
    retired, warned = notices
    assert "its timer is cupti" in retired and "CUPTI was not found" in warned
