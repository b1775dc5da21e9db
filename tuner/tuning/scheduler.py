"""Gives each trial to the task where it is expected to save the most of the models' time."""

import functools
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from candidates.errors import UntunableError
from candidates.space import Candidate
from tuner.errors import DispatchError
from tuner.measure.profile import Weights, share_of, weights_of
from tuner.program.invocation import Invocation
from tuner.results.run import TaskResult, Verdict
from tuner.search import Search
from tuner.search.history import History, valid_trials
from tuner.search.warm_start import features_of, similar_results
from tuner.tuning.decision import Decision, conclude, decide
from tuner.tuning.loop import POLL_S, TrialLoop
from tuner.tuning.preparation import Setup, prepare
from tuner.tuning.task import Task, projected_us
from tuner.tuning.task_search import TaskSearch
from tuner.tuning.time_reserve import TimeReserve
from tuner.workspace.workspace import Workspace

_MOST_RESTARTS = 2  # of a task whose finals found its default, or its fallback, broken


def tune_tasks(
    workspace: Workspace, tasks: Sequence[Task], totals_us: Mapping[Invocation, float]
) -> None:
    """Leaves a result in each task that it reaches. `totals_us` are the whole models' times."""
    reserve = TimeReserve(tasks, workspace.measurer, workspace.budget)
    Scheduler(workspace, tasks, totals_us, reserve).run()


class Scheduler:
    """A task waits, is prepared, searches, holds its finals, and is done."""

    def __init__(
        self,
        workspace: Workspace,
        tasks: Sequence[Task],
        totals_us: Mapping[Invocation, float],
        reserve: TimeReserve,
    ) -> None:
        self._workspace, self._tasks, self._totals_us = workspace, tasks, totals_us
        self._measurer, self._budget, self._reserve = workspace.measurer, workspace.budget, reserve
        self._preparing: dict[Task, Future[Setup | TaskResult]] = {}
        self._searching: dict[Task, TaskSearch] = {}
        self._deciding: dict[Task, Future[Decision]] = {}
        self._restarts = Counter[Task]()

    def run(self) -> None:
        builder, runner = self._measurer.builder, self._measurer.runner
        TrialLoop(builder, runner, self, self._show_progress).run(self._must_stop)
        self._preparing = {task: job for task, job in self._preparing.items() if not job.cancel()}
        if self._searching:
            self._workspace.progress.stage("re-measuring the best against the defaults")
        while self._active:
            self._advance(is_over=True)
            jobs: list[Future[Any]] = [*self._preparing.values(), *self._deciding.values()]
            wait(jobs, POLL_S, FIRST_COMPLETED)

    def choose(self, count: int) -> list[tuple[TaskSearch, Candidate]]:
        self._advance()
        left_us = projected_us(self._totals_us, self._tasks)
        weights = weights_of(left_us)
        self._close_exhausted(weights, inputs=share_of(left_us, weights))
        while self._close_least_promising(weights):
            self._advance()
        chosen: list[tuple[TaskSearch, Candidate]] = []
        while len(chosen) < count and (search := self._most_promising(weights)) and search.has_room:
            chosen.append((search, search.ask()))
        return chosen

    def is_done(self) -> bool:
        return all(task.result for task in self._tasks)

    def abandon(self, search: TaskSearch, error: DispatchError) -> None:
        task = next(task for task in self._tasks if task.search is search)
        self._finish(task, TaskResult.of_error(task.dispatches, error))

    @property
    def _active(self) -> list[Task]:
        return [*self._preparing, *self._searching, *self._deciding]

    @property
    def _open(self) -> dict[Task, TaskSearch]:
        return {task: search for task, search in self._searching.items() if search.wants_trials}

    def _must_stop(self) -> bool:
        reserve, active = self._reserve, len(self._active)
        if not active:
            return not reserve.has_room_for(1)
        # Preparing costs more than a search's first trials, so none is dropped before those.
        searches = self._searching.values()
        if self._preparing or not all(search.has_first_results for search in searches):
            return self._budget.is_spent
        return self._budget.is_spent or (active <= reserve.finals_at_once and reserve.is_short)

    def _close_exhausted(self, weights: Weights, inputs: float) -> None:
        """Each search may forgo an equal part of the gain that is not worth while."""
        allowance = self._workspace.options.worthwhile_gain * inputs / len(self._tasks)
        for task, search in self._open.items():
            if allowance and search.further_share * share_of(task.default_us, weights) < allowance:
                search.close()
                self._advance()

    def _close_least_promising(self, weights: Weights) -> bool:
        """Finals mostly load the device, so the better searches can go on beside them."""
        still_open = self._open
        closed = len(self._searching) + len(self._deciding) - len(still_open)
        grown = [task for task in still_open if not task.is_young]
        if closed >= self._reserve.finals_at_once or not (grown and self._reserve.is_short):
            return False
        # Not by the next trial's gain: giving each trial to the highest leaves those about level.
        still_open[min(grown, key=lambda task: task.remaining_gain(weights))].close()
        return True

    def _most_promising(self, weights: Weights) -> TaskSearch | None:
        """On the way, it starts to prepare the tasks that rank above any open search.

        Beside a GPU, lesser searches fill the cores that a better one has no room for yet.
        """

        def priority(task: Task) -> tuple[bool, float]:
            # Without a time limit every search runs its course, so few need be open at a time.
            must_finish = task in self._searching and not self._budget.is_limited
            return task.is_young or must_finish, task.expected_gain(weights)

        may_prepare, overlaps = self._may_prepare(), self._measurer.runner.policy.overlaps
        for task in sorted(self._tasks, key=priority, reverse=True):
            if may_prepare and not (task.search or task.result or task in self._preparing):
                self._start_preparing(task)
                may_prepare = self._may_prepare()
            search = self._searching.get(task)
            if search and (search.has_room if overlaps else search.wants_trials):
                return search
        return None

    def _may_prepare(self) -> bool:
        preparing, most = len(self._preparing), math.ceil(self._measurer.builder.jobs / 2)
        return preparing < most and self._reserve.has_room_for(preparing + 1)

    def _advance(self, is_over: bool = False) -> None:
        """Moves each task on as far as it can go without waiting."""
        for task in self._tasks:
            self._search_if_prepared(task)
            search = self._searching.get(task)
            if search and (is_over or not (search.wants_trials or search.in_flight)):
                self._start_finals(task, search)
            if task.search and task in self._deciding and self._deciding[task].done():
                decision = self._deciding.pop(task).result()
                self._reserve.note_finals(task.search, decision.seconds)
                result = conclude(self._workspace.records, task.search, decision)
                if is_over or result.entry or not self._restart_if_broken(task, task.search):
                    self._finish(task, result)

    def _start_preparing(self, task: Task) -> None:
        workspace, key = self._workspace, self._workspace.records.id_of(task.dispatches[0])
        trials = valid_trials(workspace.store, key, workspace.options.retry_failed)
        failed = {trial.config for trial in trials if trial.time_us is None}
        job = functools.partial(_prepare, workspace, task, failed)
        self._preparing[task] = self._measurer.submit(job)
        self._search_if_prepared(task)

    def _search_if_prepared(self, task: Task) -> None:
        if task in self._preparing and self._preparing[task].done():
            setup = self._preparing.pop(task).result()
            if isinstance(setup, TaskResult):
                self._finish(task, setup)
            else:
                self._measurer.resources.callback(setup.test_data.close)
                self._searching[task] = task.search = _open_search(self._workspace, task, setup)

    def _start_finals(self, task: Task, search: TaskSearch) -> None:
        del self._searching[task]
        if search.history:
            finalists = search.finalists(self._measurer.runner.policy)
            job = functools.partial(decide, self._workspace, search.setup.benchmarks, finalists)
            self._deciding[task] = self._measurer.submit(job)
        else:
            reason = self._budget.why_spent
            self._finish(task, TaskResult.without_entry(task.dispatches, Verdict.SKIPPED, reason))

    def _restart_if_broken(self, task: Task, search: TaskSearch) -> bool:
        """To find a fallback, or another one. The store keeps its trials."""
        wrong = self._measurer.reference.witness.wrong_defaults
        is_broken = search.setup.fault or any(dispatch in wrong for dispatch in task.dispatches)
        if not is_broken or self._restarts[task] == _MOST_RESTARTS:
            return False
        search.setup.test_data.close()
        task.search, task.is_urgent = None, True
        self._restarts[task] += 1
        return True

    def _finish(self, task: Task, result: TaskResult) -> None:
        task.result = result
        self._searching.pop(task, None)
        if task.search and not task.search.in_flight:
            task.search.setup.test_data.close()
        for dispatch_result in result.results.values():
            self._workspace.progress.finished(dispatch_result)

    def _show_progress(self) -> None:
        searches = [task.search for task in self._tasks if task.search]
        unopened = sum(not (task.search or task.result) for task in self._tasks)
        per_task = self._workspace.trial_limit
        limit = per_task and per_task * unopened + sum(search.limit for search in searches)
        weights, left_us = weights_of(self._totals_us), projected_us(self._totals_us, self._tasks)
        speedup = share_of(self._totals_us, weights) / share_of(left_us, weights)
        trials = sum(len(search.history) for search in searches)
        self._workspace.progress.searching(trials, limit, speedup)


def _prepare(workspace: Workspace, task: Task, failed: Collection[str]) -> Setup | TaskResult:
    try:
        return prepare(workspace, task.dispatches, task.compile_fault, failed)
    except (UntunableError, DispatchError) as error:
        return TaskResult.of_error(task.dispatches, error)


def _open_search(workspace: Workspace, task: Task, setup: Setup) -> TaskSearch:
    """It goes on from the task's stored trials, and learns from those of similar tasks."""
    store, records, options = workspace.store, workspace.records, workspace.options
    key, features = records.id_of(task.dispatches[0]), features_of(task.problem)
    store.set_features(key, features)
    for dispatch in task.dispatches:
        records.mark_default(dispatch)
    history = History(store, key, setup.space, options.retry_failed)
    similar = functools.partial(similar_results, store, key, features)
    sampler = Search(setup.space, options.seed, similar)
    search = TaskSearch(setup, history, sampler, workspace.trial_limit)
    if task.seed:
        is_untried = task.seed.knobs is not None and sampler.suggest(task.seed.knobs)
        search.limit = max(len(history) + is_untried, 1)
    return search
