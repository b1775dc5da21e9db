import numpy as np
import pytest

from tuner.device import timers
from tuner.device.cupti import Cupti
from tuner.device.timers import CuptiTimer, Submission, take_sample
from tuner.device.vendor.routines import VendorCall


def test_the_host_timer_leaves_out_submission_overhead_and_stalls():
    clock_ns, stalls_ns = [0], iter([0, 3_000_000, 0, 5_000_000, 0])

    def launch(count):
        clock_ns[0] += 30_000 + 20_000 * count + next(stalls_ns)

    assert timers.HostTimer(lambda: clock_ns[0]).time_us(launch, 12) == 20


@pytest.mark.parametrize("rival_us", [100, 5_000, 8_000, 50_000])
@pytest.mark.parametrize("own_us", [100, 3_000, 50_000])
def test_rivals_keep_the_best_of_equally_many_batches(own_us, rival_us):
    def batches(estimate_us):
        sizes = []
        timers.take_sample(timers.HostTimer(), sizes.append, estimate_us, rival_us)
        return np.count_nonzero(sizes)

    assert batches(own_us) == batches(rival_us)


def test_the_host_timer_keeps_irees_overhead_apart_from_a_librarys():
    clock_ns = [0]

    def spend(ns):
        clock_ns[0] += ns

    timer, call = timers.HostTimer(lambda: clock_ns[0]), VendorCall("", spend, (5_000,))
    for _ in range(2):
        assert timer.time_us(lambda count: spend(30_000 + 20_000 * count), 12) == 20
        assert timer.time_us(call, 12) == 5


class RecordedCupti(Cupti):
    """Stands in for the library alone: a flush delivers the spans of the kernels that have run."""

    def __init__(self):
        super().__init__(library=self)
        self._pending, self._now_ns = [], 1

    def run(self, *spans_us):
        self._pending += [tuple(self._now_ns + 1000 * us for us in span) for span in spans_us]
        self._now_ns += 10**7

    def cuptiActivityFlushAll(self, _):
        self._spans += self._pending
        self._pending = []


@pytest.mark.parametrize(
    ("spans_us", "time_us"),
    [([(0, 7)], 7), ([(0, 2), (5, 35), (40, 43)], 35), ([(0, 30), (10, 33)], 33)],
    ids=["one kernel", "three with gaps", "two that overlap"],
)
def test_cupti_times_a_call_by_all_its_kernels_and_no_earlier_ones(spans_us, time_us):
    cupti = RecordedCupti()
    for launches in (1, 4):
        cupti.run((0, 500), (600, 900))
        assert (
            timers.CuptiTimer(cupti).time_us(VendorCall("", cupti.run, spans_us), launches)
            == time_us
        )


def test_cupti_refuses_a_trace_with_a_kernel_missing():
    cupti = RecordedCupti()
    with pytest.raises(RuntimeError, match="3 kernels in 2 launches"):
        timers.CuptiTimer(cupti).time_us(lambda _: cupti.run((0, 1), (2, 3), (4, 5)), 2)


def test_a_submission_is_timed_with_the_gap_between_its_kernels_but_not_between_launches():
    cupti = RecordedCupti()
    launch = Submission(lambda count: [cupti.run((0, 7), (10, 12)) for _ in range(count)])
    assert CuptiTimer(cupti).time_us(launch, 3) == 12


@pytest.mark.parametrize("kernel_us", [10, 100, 300, 1000])
def test_a_host_that_is_slow_to_start_a_submission_changes_no_sample(kernel_us):
    cupti = RecordedCupti()

    def launch(count):
        for gap_us in [400, *[1] * (count - 1)]:
            cupti.run((0, 5), (5 + gap_us, 5 + gap_us + kernel_us))

    timer, submission = CuptiTimer(cupti), Submission(launch)
    sample_us = take_sample(timer, submission, estimate_us=timer.time_us(submission, 1))
    assert sample_us == pytest.approx(kernel_us + 6, rel=0.005)
