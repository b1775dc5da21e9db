"""The trial loop on the real compiler and CPU runtime, with some kernels swapped for bad ones."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest

from tests.support.programs import SABOTAGE, space_of
from tuner.compiler.kernels import KernelBuilder
from tuner.failures import Cause
from tuner.measure import calibration
from tuner.measure.benchmark import Benchmark
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.policy import CPU, GPU
from tuner.results.trial import Outcome, count_failures
from tuner.search import Search
from tuner.search.history import History
from tuner.store import Conditions, Store
from tuner.tuning.loop import TrialLoop
from tuner.tuning.task_search import Campaign, Prepared

GEMM = "gemm:32x64x16,f32,nn"


@dataclass(frozen=True)
class TamperingBuilder(KernelBuilder):
    """Passes each candidate's harness and spec through the next edit, while there is one."""

    edits: list = field(default_factory=list)

    def build(self, program, spec):
        edit = self.edits.pop() if self.edits else lambda *same: same
        return super().build(*edit(program, spec))


@dataclass
class OneSearch:
    campaign: Campaign

    def choose(self, count):
        room = min(count, self.campaign.limit - self.campaign.asked)
        return [(self.campaign, self.campaign.ask()) for _ in range(room)]

    def is_done(self):
        return len(self.campaign.history) == self.campaign.limit


@pytest.fixture
def run_loop(open_measurer, tmp_path, monkeypatch):
    monkeypatch.setattr(Benchmark, "timeout_s", 3)
    monkeypatch.setattr(calibration, "RECHECK_S", 3600)
    measured, measure = Counter(), DeviceWorker.measure

    def counting(worker, *arguments):
        measured[worker] += 1
        return measure(worker, *arguments)

    def run(count, edits=(), workers=1, should_stop=lambda history: False):
        plan, measurer = open_measurer(GEMM, workers=workers, policy=GPU if workers > 1 else CPU)
        measurer.runner.open()
        with (
            measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark,
            Store(tmp_path / "db") as store,
        ):
            monkeypatch.setattr(DeviceWorker, "measure", counting)
            measurer.builder.kernels = TamperingBuilder(
                **vars(measurer.builder.kernels), edits=list(edits)
            )
            dispatch_id = store.register(GEMM, Conditions("", "", (), "", "", ""))
            history = History(store, dispatch_id, space_of(GEMM))
            prepared = Prepared([benchmark], space_of(GEMM), None, ExitStack())
            campaign = Campaign(prepared, history, Search(space_of(GEMM), 0), count)
            TrialLoop(measurer, OneSearch(campaign), lambda: None).run(lambda: should_stop(history))
            assert store.trials(dispatch_id) == history.trials
        return history, measured

    return run


def test_each_failure_costs_one_trial_and_never_leads(run_loop):
    edits = [lambda program, spec, edit=edit: (edit(program), spec) for edit in SABOTAGE.values()]
    history, _ = run_loop(8, [*edits, lambda program, _: (program, "not a spec")])
    failures = {Cause.WRONG_RESULT: 2, Cause.HANG: 1, Cause.COMPILE_ERROR: 1}
    assert count_failures(history.trials) == failures
    assert len(history.trials) == 8
    assert history.best_us == min(each.time_us for each in history.trials if each.time_us)
    assert all(each.status is Outcome.MEASURED for each in history.fastest(8))


def test_identical_binaries_are_measured_once(run_loop):
    specs = []

    def reuse_first_spec(program, spec):
        specs.append(spec)
        return program, specs[0]

    history, measured = run_loop(12, [reuse_first_spec] * 12)
    assert measured.total() == 1
    assert Counter(each.status for each in history.trials)[Outcome.DUPLICATE] == 11
    assert len({each.time_us for each in history.trials}) == 1


def test_a_candidate_that_compiles_to_the_default_is_not_a_finalist(run_loop):
    history, measured = run_loop(2, [lambda program, _: (program, None)] * 2)
    assert (measured.total(), history.fastest(8)) == (0, [])


def test_a_second_device_works_while_the_first_hangs(run_loop):
    history, measured = run_loop(
        6, [lambda program, spec: (SABOTAGE["hang"](program), spec)], workers=2
    )
    assert len(history.trials) == 6
    assert len(measured) == 2


def test_stopping_stores_no_compile_that_it_cut_short(run_loop):
    history, _ = run_loop(100, workers=2, should_stop=lambda history: len(history.trials) >= 3)
    assert 3 <= len(history.trials) < 10
    assert not count_failures(history.trials)
