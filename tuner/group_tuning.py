"""Tunes the dispatches that one matcher reaches: a search on one of them, and finals on all."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from candidates.space import Space
from candidates.spaces import build_space
from tuner.budget import Budget
from tuner.compiler import iree_version
from tuner.dispatch import Dispatch
from tuner.entry import Entry, Reached
from tuner.errors import DispatchError
from tuner.finals import FINALISTS, Win, hold_finals
from tuner.history import History
from tuner.lab import Lab, Subject
from tuner.loop import TrialLoop, batch_size
from tuner.options import Options
from tuner.plan import Plan
from tuner.progress import Progress
from tuner.results import DispatchResult, Effort, Verdict
from tuner.search import Search
from tuner.store import Conditions, Store
from tuner.trial import count_failures

DEFAULT_GPU_TRIALS = 256
DEFAULT_CPU_TRIALS = 128


@dataclass(frozen=True)
class GroupResult:
    results: Sequence[DispatchResult]  # in the group's order
    entry: Entry | None = None

    @staticmethod
    def without_entry(group: Sequence[Dispatch], verdict: Verdict, reason: str) -> "GroupResult":
        return GroupResult([DispatchResult.of(each, verdict, reason) for each in group])


@dataclass(frozen=True)
class GroupTuner:
    plan: Plan
    options: Options
    lab: Lab
    timer: str
    store: Store
    budget: Budget
    progress: Progress

    def tune(self, group: Sequence[Dispatch], share_is_spent: Callable[[], bool]) -> GroupResult:
        """The search runs on the group's first dispatch."""
        try:
            space = build_space(group[0].problem, self.plan.target)
        except UntunableError as reason:
            return GroupResult.without_entry(group, Verdict.SKIPPED, str(reason))
        effort = Effort()
        try:
            with ExitStack() as prepared:
                subjects = [
                    prepared.enter_context(self.lab.prepare(dispatch, self.options.seed))
                    for dispatch in group
                ]
                history, effort = self._search(subjects[0], space, share_is_spent)
                outcome = self._decide(subjects, history)
        except DispatchError as error:
            outcome = GroupResult.without_entry(group, Verdict.FAILED, str(error))
        return replace(outcome, results=[replace(each, effort=effort) for each in outcome.results])

    def _search(
        self, subject: Subject, space: Space, share_is_spent: Callable[[], bool]
    ) -> tuple[History, Effort]:
        start, limit = time.monotonic(), self._trial_limit()
        dispatch_id = self.store.register(subject.dispatch.name, self._conditions(subject.dispatch))
        history = History(self.store, dispatch_id, space)
        search = Search(space, batch_size(self.lab), self.options.seed)
        for rank, trial in history.reused.items():
            search.remember(rank, trial.time_us)
        total = min(limit or len(space), len(space))

        def show() -> None:
            shown_limit = total if limit else None
            self.progress.searching(
                len(history.trials), shown_limit, subject.default_us, history.best_us
            )

        def should_stop() -> bool:
            # Too many short searches would find nothing, so each gets at least one batch.
            has_results = len(history.trials) >= batch_size(self.lab)
            return self.budget.is_spent or (has_results and share_is_spent())

        show()
        loop = TrialLoop(self.lab, subject, search, history, show)
        loop.run(total - len(history.trials), should_stop)
        failures = count_failures(history.trials)
        effort = Effort(
            len(history.trials), len(history.reused), failures, time.monotonic() - start
        )
        return history, effort

    def _decide(self, subjects: Sequence[Subject], history: History) -> GroupResult:
        group, start = [subject.dispatch for subject in subjects], time.monotonic()
        if not history.trials:
            return GroupResult.without_entry(group, Verdict.SKIPPED, self.budget.why_spent)
        if all(trial.time_us is None for trial in history.trials):
            first = history.trials[0]
            reason = f"every candidate failed (trial {first.id}, {first.status}: {first.detail})"
            return GroupResult([_default_kept(subject, reason) for subject in subjects])
        self.progress.stage("re-measuring the best against the default")
        win = hold_finals(self.lab, subjects, history.fastest(FINALISTS), self.options.seed)
        self.budget.finals_took(time.monotonic() - start)
        if win is None:
            reason = "nothing beat the default beyond the noise"
            return GroupResult([_default_kept(subject, reason) for subject in subjects])
        return _won(subjects, win)

    def _trial_limit(self) -> int | None:
        if self.options.trials or self.options.time:
            return self.options.trials
        return DEFAULT_CPU_TRIALS if self.lab.measures_on_host else DEFAULT_GPU_TRIALS

    def _conditions(self, dispatch: Dispatch) -> Conditions:
        toolchain, device = self.plan.toolchain, self.plan.devices[0]
        return Conditions(
            dispatch.ir,
            toolchain.target,
            toolchain.user_flags,
            device.label,
            self.timer,
            iree_version(),
        )


def _default_kept(subject: Subject, reason: str) -> DispatchResult:
    result = DispatchResult.of(subject.dispatch, Verdict.DEFAULT_KEPT, reason)
    return replace(result, default_us=subject.default_us, tuned_us=subject.default_us)


def _won(subjects: Sequence[Subject], win: Win) -> GroupResult:
    reached = [
        Reached(subject.dispatch, subject.harness, standing)
        for subject, standing in zip(subjects, win.standings, strict=True)
    ]
    results = [
        replace(
            DispatchResult.of(each.dispatch, Verdict.TUNED),
            default_us=each.standing.default_us,
            tuned_us=each.standing.tuned_us,
            winner=win.trial,
        )
        for each in reached
    ]
    return GroupResult(results, Entry(win.trial.config, reached))
