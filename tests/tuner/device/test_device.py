import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.support.parts import miscompiling
from tests.support.programs import FUSED, SABOTAGE, harness_of, replaced, saved
from tuner.device.bench import Bench
from tuner.device.runtime import Runtime
from tuner.device.workload import KernelTime
from tuner.errors import DispatchError
from tuner.failures import Cause
from tuner.program.element_types import BUFFER_TYPES

pytestmark = pytest.mark.slow

GEMM = "gemm:40x64x32,f32,nn"


@pytest.fixture
def bench(open_measurer):
    plan, measurer = open_measurer(GEMM)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:

        def measure(harness=benchmark.harness, timeout_s=60, **options):
            binary = measurer.builder.build(harness, None).binary
            return measurer.runner.workers[0].measure(
                benchmark.sizes[0].workload, binary, timeout_s, **options
            )

        yield measure


@pytest.mark.parametrize(
    ("uri", "before", "after"),
    [
        ("local-task", os.SCHED_OTHER, os.SCHED_BATCH),
        ("local-task", os.SCHED_IDLE, os.SCHED_IDLE),
        ("local-sync", os.SCHED_OTHER, os.SCHED_OTHER),
    ],
)
def test_the_thread_that_launches_kernels_does_not_preempt_their_workers(uri, before, after):
    def policy():
        try:
            for step in os.SCHED_BATCH, before:
                os.sched_setscheduler(0, step, os.sched_param(0))
        except OSError:
            pytest.skip("threads cannot choose their policy here")
        Runtime(uri)
        return os.sched_getscheduler(0)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(policy).result() == after


def test_a_wrong_kernel_is_caught(bench):
    failure = bench(SABOTAGE["wrong"](harness_of(GEMM)))
    assert (failure.cause, failure.detail[:5]) == (Cause.WRONG_RESULT, "2,560")


def test_a_kernel_that_writes_nothing_cannot_live_off_the_last_result(bench):
    assert isinstance(bench(), KernelTime)
    assert bench(SABOTAGE["idle"](harness_of(GEMM))).cause is Cause.WRONG_RESULT


def test_a_hang_costs_one_trial(bench):
    assert bench(SABOTAGE["hang"](harness_of(GEMM)), timeout_s=1).cause is Cause.HANG
    assert isinstance(bench(), KernelTime)


def test_a_fault_costs_one_trial(bench):
    far_out_of_bounds = harness_of("gemm:16777216x64x32,f32,nn")
    assert bench(far_out_of_bounds).cause is Cause.DEVICE_FAULT
    assert isinstance(bench(), KernelTime)


def test_a_hopeless_kernel_is_abandoned_but_still_verified(bench):
    assert bench(cutoff_us=1e-6).abandoned
    assert not bench().abandoned
    assert bench(SABOTAGE["wrong"](harness_of(GEMM)), cutoff_us=1e-6).cause is Cause.WRONG_RESULT


def test_a_write_past_the_end_is_caught(open_measurer):
    plan, measurer = open_measurer(GEMM)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        # Expecting one element fewer makes the kernel's last store a stray one.
        expected = benchmark.sizes[0].workload.buffers[-1].expected.file
        expected.write_bytes(expected.read_bytes()[:-4])
        failure = measurer.runner.workers[0].measure(
            replace(benchmark.sizes[0].workload), benchmark.default.binary, 60
        )
    assert failure.detail.startswith("1 element")


@pytest.mark.parametrize(
    ("dtype", "error"), [("f32", 1e-3), ("f16", 0.02), ("bf16", 0.15), ("i8", 1)]
)
def test_one_element_that_is_a_little_off_is_caught(dtype, error, open_measurer):
    plan, measurer = open_measurer(f"gemm:70x130x256,{dtype},bias")
    dispatch = plan.inventory.dispatches[0]
    with measurer.prepare(dispatch, plan.checks) as benchmark:
        file = benchmark.sizes[0].workload.buffers[-1].expected.file
        values = np.fromfile(file, BUFFER_TYPES[dispatch.cases[0].arguments[-1].element_type])
        values[5000] += error
        values.tofile(file)
        failure = measurer.runner.workers[0].measure(
            replace(benchmark.sizes[0].workload), benchmark.default.binary, 60
        )
    assert failure.detail.startswith("1 element")


def test_the_default_is_checked_too(open_measurer):
    plan, measurer = open_measurer(GEMM, kernels=miscompiling(lambda spec: True))
    with (
        pytest.raises(DispatchError, match=r"default failed.*wrong-result"),
        measurer.prepare(plan.inventory.dispatches[0], plan.checks),
    ):
        pass


def test_a_change_in_the_last_bits_between_runs_is_caught(open_measurer):
    plan, measurer = open_measurer(GEMM)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        nudged = replaced(benchmark.harness, "arith.constant 0.000000e+00", "arith.constant 1.0e-6")
        steady, nearly = benchmark.default.binary, measurer.builder.build(nudged, None).binary
        bench = Bench("local-sync")
        bench.load(workload := benchmark.sizes[0].workload)
        key = workload.key
        assert (
            bench.check_repeatable(key, steady, 5) is bench.check_repeatable(key, nearly, 5) is None
        )

        runs = iter([steady, steady, steady, nearly])

        class Racy(Bench):
            def _launcher(self, key, _):
                return super()._launcher(key, next(runs))

        (racy := Racy("local-sync")).load(workload)
        failure = racy.check_repeatable(key, steady, 5)
    assert failure.cause is Cause.WRONG_RESULT
    assert "between runs 1 and 4" in failure.detail


@pytest.mark.parametrize("name", ["two results", "accumulating"])
def test_the_harness_gives_every_argument_its_own_buffer(name, open_measurer):
    plan, measurer = open_measurer(saved(FUSED[name]))
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        assert benchmark.default_us > 0
