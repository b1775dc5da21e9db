"""The trial loop on the real compiler and CPU runtime, with some kernels swapped for bad ones."""

import math
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from tests.support.parts import tampering
from tests.support.programs import SABOTAGE, space_of
from tuner.failures import Cause
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.policy import CPU, GPU
from tuner.results.trial import Outcome, count_failures
from tuner.search import Search
from tuner.search.history import History
from tuner.store import Conditions, Store
from tuner.tuning.loop import TrialLoop
from tuner.tuning.preparation import Setup
from tuner.tuning.task_search import TaskSearch

pytestmark = pytest.mark.slow

GEMM = "gemm:32x64x16,f32,nn"


@dataclass
class OneSearch:
    search: TaskSearch

    def choose(self, count):
        room = min(count, self.search.limit - self.search.asked)
        return [(self.search, self.search.ask()) for _ in range(room)]

    def is_done(self):
        return len(self.search.history) == self.search.limit


@pytest.fixture
def run_loop(open_measurer, tmp_path):
    """Gives the history, and each measurement of a candidate as it starts and as it ends."""

    def run(count, edits=(), workers=1, should_stop=lambda history: False):
        edits, events, lock, defaults = list(edits), [], threading.Lock(), []

        def edit_candidate(program, spec):
            with lock:
                return edits.pop()(program, spec) if spec and edits else (program, spec)

        class Watched(DeviceWorker):
            def measure(self, workload, binary, timeout_s=60, *limits, **more):
                if defaults in ([], [binary]):
                    defaults[:] = [binary]
                    return super().measure(workload, binary, timeout_s, *limits, **more)
                events.append(("start", self, None))
                result = super().measure(workload, binary, min(timeout_s, 5), *limits, **more)
                events.append(("end", self, getattr(result, "cause", None)))
                return result

        policy = GPU if workers > 1 else CPU  # several workers stand in for several GPUs
        plan, measurer = open_measurer(
            GEMM, workers=workers, kernels=tampering(edit_candidate), worker=Watched, policy=policy
        )
        measurer.runner.open()
        with (
            measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark,
            Store(tmp_path / "db") as store,
        ):
            dispatch_id, space = (
                store.register(GEMM, Conditions("", "", (), "", "", "")),
                space_of(GEMM),
            )
            history, setup = (
                History(store, dispatch_id, space),
                Setup([benchmark], space, ExitStack()),
            )
            source = OneSearch(TaskSearch(setup, history, Search(space, 0), count))
            loop = TrialLoop(measurer.builder, measurer.runner, source, lambda: None)
            loop.run(lambda: should_stop(history))
            assert store.trials(dispatch_id) == history.trials
        return history, events

    return run


def sabotaging(name):
    return lambda program, spec: (SABOTAGE[name](program), spec)


def test_each_failure_costs_one_trial_and_never_leads(run_loop):
    history, _ = run_loop(8, [*map(sabotaging, SABOTAGE), lambda program, _: (program, "no spec")])
    failures = {Cause.WRONG_RESULT: 2, Cause.HANG: 1, Cause.COMPILE_ERROR: 1}
    assert count_failures(history.trials) == failures
    assert len(history.trials) == 8
    assert history.best_us == min(trial.time_us or math.inf for trial in history.trials)
    assert all(trial.status is Outcome.MEASURED for trial in history.fastest(8))


def test_identical_binaries_are_measured_once(run_loop):
    specs = []

    def reuse_first_spec(program, spec):
        specs.append(spec)
        return program, specs[0]

    history, events = run_loop(12, [reuse_first_spec] * 12)
    assert [event for event, *_ in events] == ["start", "end"]
    assert Counter(trial.status for trial in history.trials)[Outcome.DUPLICATE] == 11
    assert len({trial.time_us for trial in history.trials}) == 1


def test_a_candidate_that_compiles_to_the_default_is_not_a_finalist(run_loop):
    history, events = run_loop(2, [lambda program, _: (program, None)] * 2)
    assert (events, history.fastest(8)) == ([], [])


def test_a_second_device_works_while_the_first_hangs(run_loop):
    history, events = run_loop(6, [sabotaging("hang")], workers=2)
    assert count_failures(history.trials) == {Cause.HANG: 1} and len(history.trials) == 6
    end, hung = next((i, by) for i, (_, by, cause) in enumerate(events) if cause is Cause.HANG)
    start = max(i for i, event in enumerate(events[:end]) if event[:2] == ("start", hung))
    meanwhile = [(event, cause) for event, by, cause in events[start:end] if by is not hung]
    assert ("end", None) in meanwhile


def test_stopping_stores_no_compile_that_it_cut_short(run_loop):
    history, _ = run_loop(100, workers=2, should_stop=lambda history: len(history.trials) >= 3)
    assert 3 <= len(history.trials) < 10
    assert not count_failures(history.trials)
