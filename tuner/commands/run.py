"""The steps that `tune` and `upgrade` share, and all that those have found so far."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from tuner.measure.profile import Profile, Weights, weights_of
from tuner.program.dispatch import Dispatch, by_matcher
from tuner.program.invocation import Invocation
from tuner.results.entry import Choice
from tuner.results.run import DispatchResult, TaskResult
from tuner.rewrites.rewriter import Rewriter
from tuner.tuning.audit import wrong_among
from tuner.tuning.previous_best import PreviousBest
from tuner.tuning.scheduler import tune_tasks
from tuner.tuning.survey import Survey
from tuner.tuning.task import Task
from tuner.tuning.task_search import FIRST_TRIALS
from tuner.validation.stage import Validation, validate, validation_s
from tuner.workspace.workspace import Workspace


class Run:
    """Whenever it is cut short, what it holds can be written as a spec."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._inventory = workspace, workspace.plan.inventory
        self.survey = Survey(Profile(workspace.plan.target))
        self.selected = self._inventory.top(workspace.options.top)
        self.tasks: list[Task] = []  # the costliest first
        self._rewriter = Rewriter(workspace)
        self._validation: Validation | None = None
        workspace.budget.reserve(validation_s(workspace))

    @property
    def weights(self) -> Weights:
        return weights_of(self._totals_us)

    @property
    def validation(self) -> Validation:
        return self._validation or Validation(self.workspace, self._choices)

    def select_tasks(self, survey: Survey | None = None) -> None:
        """Those of `--top`, and any whose default is broken. Each starts with its stored win."""
        self.survey, dispatches = survey or self.survey, self._inventory.dispatches
        broken = {*self.survey.compile_faults}
        broken.update(filter(self.workspace.records.has_wrong_default, dispatches))
        if top := self.workspace.options.top:
            self.selected = self._by_time([*self._by_time(dispatches)[:top], *broken])
        self.tasks = self._tasks_for(self.selected, urgent=broken)

    def tune(self, tasks: Sequence[Task], previous: PreviousBest | None = None) -> None:
        """Searches their spaces, and then tries rewrites, whose pieces `previous` may seed."""
        with self.workspace.budget.holding_back(self._rewriter.choose(tasks, self.weights)):
            tune_tasks(self.workspace, tasks, self._totals_us)
        self._rewriter.tune(previous)

    def repair_wrong_defaults(self) -> None:
        """Finds a fallback for each one that no search has reached, however late that is."""
        workspace, dispatches = self.workspace, self._inventory.dispatches
        settled = {task.problem for task in self.tasks if task.is_settled}
        unchecked = [dispatch for dispatch in dispatches if dispatch.problem not in settled]
        if workspace.budget.interrupted or not (wrong := wrong_among(workspace, unchecked)):
            return
        repairs = self._tasks_for(wrong, urgent=wrong)
        if workspace.options.top:
            self.selected = self._by_time([*self.selected, *wrong])
        self.tasks = list({task.problem: task for task in (*self.tasks, *repairs)}.values())
        with workspace.budget.overtime():
            tune_tasks(workspace.with_trials(FIRST_TRIALS), repairs, self._totals_us)

    def recall_rewrites(self) -> None:
        for task in self.tasks:
            self._rewriter.recall(task)

    def validate(self) -> None:
        recalled = [outcome.entry for outcome in self._outcomes if outcome.is_recalled]
        broken = self.survey.compile_faults
        self._validation = validate(self.workspace, self._choices, recalled=recalled, broken=broken)

    def results(self) -> dict[Dispatch, DispatchResult]:
        dropped, results = self.validation.dropped, dict[Dispatch, DispatchResult]()
        for outcome in self._outcomes:
            if outcome.entry and (fault := dropped.get(outcome.entry)):
                outcome = outcome.withdrawn(fault.reason, fault.is_defect)
            results |= outcome.results
        return self._rewriter.results(results, dropped)

    @property
    def _totals_us(self) -> Counter[Invocation]:
        return self.survey.profile.spent_us(self._inventory.everything)

    @property
    def _outcomes(self) -> list[TaskResult]:
        return [task.outcome for task in self.tasks if task.outcome]

    @property
    def _choices(self) -> list[Choice]:
        entries = [outcome.entry for outcome in self._outcomes if outcome.entry]
        return [*entries, *self._rewriter.entries]

    def _tasks_for(self, chosen: Iterable[Dispatch], urgent: Collection[Dispatch]) -> list[Task]:
        """Each holds all that its entry would reach, whether that is chosen or not."""
        tasks, faults = [], self.survey.compile_faults
        reached = by_matcher(self._by_time(chosen), self._by_time(self._inventory.tunable))
        for dispatches in reached.values():
            task = Task.of(dispatches, self.survey.profile)
            task.is_urgent = any(dispatch in urgent for dispatch in dispatches)
            task.compile_fault = next(filter(None, map(faults.get, dispatches)), "")
            task.earlier = self.workspace.records.recall_win(dispatches)
            tasks.append(task)
        return tasks

    def _by_time(self, dispatches: Iterable[Dispatch]) -> list[Dispatch]:
        """Each once, the costliest first."""
        time_us = self.survey.profile.time_us
        distinct = dict.fromkeys(dispatches)
        return sorted(distinct, key=lambda dispatch: -dispatch.calls * dispatch.typical(time_us))
