from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.support.parts import Clock
from tests.support.programs import SABOTAGE
from tuner.compiler.kernels import Kernel
from tuner.device.workload import KernelTime
from tuner.errors import DeviceError
from tuner.failures import Cause, Failure
from tuner.measure.calibration import RECHECK_S, Calibration
from tuner.measure.policy import CPU
from tuner.measure.runner import Runner

pytestmark = pytest.mark.slow

GEMM = "gemm:32x64x16,f32,nn"


class Scripted:
    """A device whose every answer is the next of these failures, or of these slowdowns."""

    def __init__(self, benchmark, *answers):
        self.device, self.turn = SimpleNamespace(name="scripted", node=""), nullcontext()
        self._benchmark, self._answers = benchmark, iter(answers)

    def measure(self, _, binary, *__):
        if isinstance(answer := next(self._answers), Failure):
            return answer
        time_us = self._benchmark.default_us * answer
        return KernelTime(time_us if binary == self._benchmark.default.binary else time_us / 2)


@pytest.fixture
def prepared(open_measurer):
    plan, measurer = open_measurer(GEMM)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        yield measurer, benchmark


def test_times_are_on_one_scale_whatever_the_device_and_its_drift(prepared):
    (_, benchmark), notices, clock = prepared, [], Clock()
    first = Scripted(benchmark, 1, 1, 3, 1, 1, 1.5, 1.6, 1.5, 1.5)
    second = Scripted(benchmark, 2, 2)
    runner = Runner([first, second], CPU, notices.append)
    shared = Calibration(replace(benchmark, timed_on=first), runner, clock)
    # As before; after one slow reading; after a lasting change; and on a slower device.
    for worker, noticed in (first, 0), (first, 0), (first, 1), (second, 1):
        runner.in_service = [worker]
        clock.now += RECHECK_S
        (timing,) = shared.measure(Kernel(b"twice as fast"), [float("inf")])
        assert (timing.time_us, len(notices)) == (pytest.approx(benchmark.default_us / 2), noticed)
    assert "+50%" in notices[0]


def test_a_failure_is_the_devices_where_the_default_fails_too(prepared):
    measurer, benchmark = prepared

    def measure(kernel, *workers):
        calibration = Calibration(
            replace(benchmark, timed_on=workers[0]), Runner(workers, CPU, print)
        )
        return calibration.measure(kernel, [1e9])

    wrong = measurer.builder.build(SABOTAGE["wrong"](benchmark.harness), None)
    failure = measure(wrong, benchmark.timed_on)
    assert failure.cause is Cause.WRONG_RESULT
    broken = Scripted(benchmark, *[failure] * 4)
    assert isinstance(measure(benchmark.default, broken, benchmark.timed_on)[0], KernelTime)
    with pytest.raises(DeviceError, match="default no longer passes"):
        measure(benchmark.default, broken)
