"""Sharing a run's trials and time among its tasks."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.parts import Clock, tampering
from tests.support.programs import layers, saved
from tuner.commands.run import Run
from tuner.measure import policy
from tuner.measure.profile import Profile, weights_of
from tuner.program.invocation import Invocation
from tuner.program.source import Source
from tuner.tuning.scheduler import Scheduler
from tuner.tuning.survey import Survey
from tuner.tuning.task import Task
from tuner.tuning.task_search import FIRST_TRIALS
from tuner.tuning.time_reserve import PROOF_S, TimeReserve
from tuner.workspace.budget import Budget

LARGE, SIMILAR = "gemm:192x192x192,f32,nn", "gemm:192x192x96,f32,nn"
SQUARE = "64x64x64"


def size_in(text):
    return re.search(r"\d+x\d+x\d+", text)[0]


def selected(workspace, time_us):
    """A run whose profile gives each dispatch that time."""
    plan, run = workspace.plan, Run(workspace)
    times_us = {found.cases[0]: time_us(found) for found in plan.inventory.everything}
    run.select_tasks(Survey(Profile(plan.target, times_us)))
    return run


class SlowFinals(TimeReserve):
    def finals_s(self, _):
        return 8


@pytest.fixture
def schedule(open_workspace):
    """Gives the trials and the finals in order, and the seconds left. No real time counts.

    Every candidate compiles to the default. A trial takes a second, and finals take 6 of the 8
    that are expected. With its three calls, a square GEMM takes six times as long as another.
    """

    def run(*inputs, seconds=None, share=1, **options):
        clock, events = Clock(), []

        def as_the_default(program, spec):
            if spec:
                events.append(("trial", size_in(spec)))
                clock.now += 1
            return program, None

        def finished(result):
            if (event := ("finals", size_in(result.name))) not in events:
                events.append(event)
                clock.now += 6

        parts = {"kernels": tampering(as_the_default), "progress": Mock(finished=finished)}
        workspace = open_workspace(*inputs, time=seconds, jobs=1, **parts, **options)
        run = selected(workspace, lambda found: 2000 if SQUARE in found.name else 1000)
        proof_s = PROOF_S * len(workspace.plan.inventory.dispatches)
        workspace = replace(workspace, budget=Budget(seconds and seconds + proof_s, clock=clock))
        spent_us = run.survey.profile.spent_us(workspace.plan.inventory.everything)
        totals_us = {call: time_us / share for call, time_us in spent_us.items()}
        reserve = SlowFinals(run.tasks, workspace.measurer, workspace.budget)
        Scheduler(workspace, run.tasks, totals_us, reserve).run()
        return events, workspace.budget.remaining_s - proof_s

    return run


def test_the_top_is_by_time_and_calls(open_workspace):
    workspace = open_workspace(saved(layers(16)), top=1)
    (dispatch,) = selected(workspace, lambda found: found.flops or 1).selected
    assert (dispatch.kind, dispatch.calls) == ("gemm", 2)


@pytest.mark.slow
def test_trials_go_where_the_time_is_and_the_smaller_search_ends_first(schedule):
    events, left_s = schedule(saved(layers(64)), seconds=36)
    square, thin = dict.fromkeys(size for _, size in events)
    assert square == SQUARE
    assert events.count(("trial", square)) > 2 * events.count(("trial", thin))
    assert ("trial", square) in events[events.index(("finals", thin)) :]
    assert events[-1] == ("finals", square)
    assert -4 <= left_s <= 4  # the trials of one batch


@pytest.mark.slow
def test_trials_go_to_the_shape_that_a_file_calls_most(schedule):
    Path("log").write_text(f"{LARGE}\n" + f"{SIMILAR}\n" * 20)
    events, _ = schedule("log", seconds=36)
    rare, frequent = (events.count(("trial", size_in(shape))) for shape in (LARGE, SIMILAR))
    assert frequent > 2 * rare > 0


@given(st.floats(2, 100), st.integers(0, 300))
def test_however_many_trials_were_shared_the_larger_task_has_more_to_gain(ratio, trials):
    call = Invocation(Source("model", ""), "main", (), ())
    weights = weights_of({call: 1 + ratio})
    small, large = (Task([], {call: time_us}, headroom=1) for time_us in (1, ratio))
    for task in small, large:
        task.search = SimpleNamespace(asked=FIRST_TRIALS, remaining_share=1)
    for _ in range(trials):
        max(small, large, key=lambda task: task.expected_gain(weights)).search.asked += 1
    assert large.remaining_gain(weights) > small.remaining_gain(weights)


@pytest.mark.slow
def test_searches_beside_a_device_learn_from_one_another(open_workspace):
    workspace = open_workspace(LARGE, SIMILAR, trials=16, policy=replace(policy.CPU, overlaps=True))
    store, consulted = workspace.store, []

    def similar_tasks(key):
        consulted.append(store.similar_tasks(key))
        return consulted[-1]

    watched = replace(workspace, store=Mock(wraps=store, similar_tasks=similar_tasks))
    run = selected(watched, lambda _: 1000)
    run.tune(run.tasks)
    searches = [result.search for result in run.results().values()]
    assert [(search.trials, search.failures) for search in searches] == [(16, {})] * 2
    assert (len(consulted[0]), len(consulted[-1])) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "stops"),
    [({}, True), ({"trials": 24}, False), ({"trials": 24, "min_gain": 0.05}, True)],
)
def test_a_minor_search_stops_early_unless_its_trials_are_named(schedule, options, stops):
    events, _ = schedule(LARGE, share=0.01, **options)
    trials = events.count(("trial", size_in(LARGE)))
    limit = options.get("trials", policy.CPU.trials)
    assert FIRST_TRIALS <= trials <= limit and (trials < limit) == stops
