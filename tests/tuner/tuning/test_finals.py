import itertools
import json
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import EASY_WIN, SABOTAGE, SLOW_DEFAULT, ranks_with, replaced, space_of
from tuner.failures import Cause, Failure
from tuner.measure.device_worker import DeviceWorker
from tuner.options import Options
from tuner.results.trial import Outcome, Trial
from tuner.store import Store
from tuner.tuning.finals import Finals, NoWin

pytestmark = pytest.mark.slow

GEMM = "gemm:128x128x128,f32,nn"


class Unreliable(DeviceWorker):
    """It is sound until a test sets one of these."""

    swap = None  # gives the binary to run in place of another
    race_found = None

    def measure(self, workload, binary, *options, **more):
        if self.swap:
            binary, options = self.swap(binary), (3, *options[1:])  # with a short timeout
        return super().measure(workload, binary, *options, **more)

    def check_repeatable(self, *arguments):
        return self.race_found or super().check_repeatable(*arguments)


@pytest.fixture
def finals(open_measurer):
    """Two dispatches that share a matcher, each with a scalar kernel in the default's place."""
    plan, measurer = open_measurer(GEMM, GEMM + ",bias", worker=Unreliable)
    space = space_of(GEMM)
    fast, slow = (
        Trial(candidate.knobs, candidate.config, Outcome.MEASURED, 1.0)
        for candidate in map(space.candidate, [0, ranks_with(space, vector_m=1, vector_n=1)[0]])
    )
    with ExitStack() as stack:
        benchmarks = [
            stack.enter_context(measurer.prepare(dispatch, plan.checks))
            for dispatch in plan.inventory.dispatches
        ]
        handicapped = [
            replace(benchmark, default=kernel(measurer, benchmark, slow))
            for benchmark in benchmarks
        ]
        yield measurer, benchmarks, handicapped, fast, slow


def kernel(measurer, benchmark, trial):
    spec = render_spec([SpecEntry(benchmark.dispatch.problem, trial.config)])
    return measurer.builder.build(benchmark.harness, spec)


def hold_finals(measurer, benchmarks, finalists):
    finals = Finals(measurer, benchmarks, 0)
    outcome = finals.decide(finalists)
    return outcome, [(trial, failure.cause) for trial, failure in finals.disqualified]


def test_the_finals_and_not_the_search_choose_the_winner(finals):
    measurer, _, handicapped, fast, slow = finals
    win, _ = hold_finals(measurer, handicapped, [slow, fast])
    assert win.trial is fast
    assert [score.digest for score in win.scores.values()] == [
        kernel(measurer, benchmark, fast).digest for benchmark in handicapped
    ]


def test_nothing_beating_the_default_is_a_normal_result(finals):
    measurer, benchmarks, _, _, slow = finals
    assert hold_finals(measurer, benchmarks, [slow]) == (NoWin(), [])
    assert hold_finals(measurer, benchmarks, []) == (NoWin(), [])


def test_a_winner_must_be_right_on_every_dispatch_that_it_reaches(finals):
    measurer, _, (first, second), fast, _ = finals
    broken = replace(second, harness=SABOTAGE["wrong"](second.harness))
    assert hold_finals(measurer, [first, broken], [fast]) == (NoWin(), [(fast, Cause.WRONG_RESULT)])


def test_a_winner_may_not_slow_a_dispatch_that_it_reaches(finals):
    measurer, _, (first, second), fast, _ = finals
    often = replace(first, dispatch=replace(first.dispatch, calls=1000))
    loop = "%count = arith.index_cast %launches : i32 to index"
    eightfold = "%n = arith.index_cast %launches : i32 to index\n"
    eightfold += "%eight = arith.constant 8 : index\n%count = arith.muli %n, %eight : index"
    slowed = replace(
        second,
        default=kernel(measurer, second, fast),
        harness=replaced(second.harness, loop, eightfold),
    )
    outcome, _ = hold_finals(measurer, [often, slowed], [fast])
    assert f"slows {second.dispatch.name}" in outcome.reason


@pytest.mark.parametrize(
    ("sabotage", "sound_runs", "cause"),
    [("hang", 3, Cause.HANG), ("wrong", 12, Cause.WRONG_RESULT)],
    ids=["in-the-race-for-the-lead", "as-the-leader"],
)
def test_a_finalist_that_fails_now_and_then_costs_only_itself(sabotage, sound_runs, cause, finals):
    measurer, _, (benchmark, _), fast, slow = finals
    space = space_of(GEMM)
    narrow = space.candidate(ranks_with(space, vector_m=2, vector_n=4, vector_k=1)[0])
    second = replace(slow, knobs=narrow.knobs, config=narrow.config)
    flaky = kernel(measurer, benchmark, fast).binary
    broken = measurer.builder.build(SABOTAGE[sabotage](benchmark.harness), None).binary
    turns = iter([flaky] * sound_runs + [broken])
    benchmark.timed_on.swap = lambda binary: next(turns) if binary == flaky else binary
    win, failures = hold_finals(measurer, [benchmark], [fast, second])
    assert (win.trial, failures) == (second, [(fast, cause)])


def test_a_leader_whose_bits_vary_does_not_win(finals):
    measurer, _, handicapped, fast, _ = finals
    handicapped[0].timed_on.race_found = Failure(Cause.WRONG_RESULT, "a race")
    assert hold_finals(measurer, handicapped, [fast]) == (NoWin(), [(fast, Cause.WRONG_RESULT)])


def test_the_finals_run_on_inputs_that_the_search_never_saw(invoke):
    inputs = []

    class Recording(DeviceWorker):
        def measure(self, workload, *arguments, **options):
            inputs.append(workload.buffers[0].initial.read_bytes())
            return super().measure(workload, *arguments, **options)

    invoke("tune", *EASY_WIN, "--trials=1", "--device=local-sync", worker=Recording)
    search, finals = dict.fromkeys(inputs)
    assert inputs == [search] * inputs.count(search) + [finals] * inputs.count(finals)
    assert inputs.count(search) <= 2 < inputs.count(finals)


# Each side's time in three rounds. The medians are 40 and 10, but most ratios are 2.
DRIFT = {"default": (20.0, 40.0, 60.0), "tuned": (10.0, 5.0, 30.0), "vendor": (5.0, 20.0, 15.0)}


@pytest.mark.parametrize("shape", [[GEMM], ["gemm:?x96x64,f32,nn", "--dim=8,40"]], ids=str)
def test_under_drift_every_output_gives_the_median_ratio(shape, invoke):
    binaries, turns = [], defaultdict(itertools.count)

    def drifted(timing, side, *key):
        return replace(timing, time_us=DRIFT[side][next(turns[side, *key]) % 3])

    class Drifting(DeviceWorker):
        def measure(self, workload, binary, timeout_s=60, cutoff=np.inf, samples=3, rival_us=None):
            binaries.append(binary)
            timing = super().measure(workload, binary, timeout_s, cutoff, samples, rival_us)
            side = "default" if binary == binaries[0] else "tuned"
            return drifted(timing, side, workload.key) if samples == 1 else timing

        def measure_vendor(self, routine):
            return drifted(super().measure_vendor(routine), "vendor")

    command = *shape, SLOW_DEFAULT, "--device=local-sync", "--json"
    (tuned,) = json.loads(invoke("tune", *command, "--trials=1", worker=Drifting).stdout)[
        "dispatches"
    ]
    assert tuned["speedup_low"] <= tuned["speedup"] <= tuned["speedup_high"]
    assert "40.0 us -> 20.0 us, 2.00x" in Path("tuning_spec.mlir").read_text()
    with Store(Options().db) as store:
        (stored,) = (vars(win.score.timings) for win in store.wins())
    (compared,) = json.loads(invoke("compare", *command, worker=Drifting).stdout)["dispatches"]
    for times in (tuned, *tuned["sizes"], stored, compared):
        assert times["default_us"] / times["tuned_us"] == pytest.approx(2)
    assert (tuned["speedup"], compared["speedup"]) == pytest.approx((2, 2))
    assert compared["vendor_share"] == (None if tuned["sizes"] else pytest.approx(0.5))
