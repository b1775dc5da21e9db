"""Tunes the dispatches that one matcher reaches: a search on one of them, and finals on all."""

import functools
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from candidates.allowed import Allowed
from candidates.errors import UntunableError
from candidates.recipes.geometry import share_geometry
from candidates.space import Space
from candidates.spaces import build_space
from tuner.budget import Budget
from tuner.compiler import iree_version
from tuner.dispatch import Dispatch
from tuner.entry import Entry
from tuner.errors import DispatchError
from tuner.failures import TRANSIENT_CAUSES
from tuner.finals import FINALISTS, Finals, NoWin
from tuner.history import History
from tuner.lab import Lab, Subject
from tuner.loop import TrialLoop, batch_size
from tuner.options import Options
from tuner.permission import why_not_allowed
from tuner.plan import Plan
from tuner.progress import Progress
from tuner.recipe_check import first_failure, recipe_fault
from tuner.results import Effort, GroupResult, Verdict
from tuner.search import Search
from tuner.store import Store
from tuner.trial import count_failures

DEFAULT_GPU_TRIALS = 256
DEFAULT_CPU_TRIALS = 128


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
            with ExitStack() as prepared:
                space = build_space(group[0].problem, self.plan.target, self._allowed(group))
                subjects = [self._prepare(each, group, prepared) for each in group]
                space = self._without_broken_recipes(space, subjects)
                return self._search_and_decide(subjects, space, share_is_spent)
        except UntunableError as reason:
            return GroupResult.without_entry(group, Verdict.SKIPPED, str(reason))
        except DispatchError as error:
            return GroupResult.without_entry(group, Verdict.FAILED, str(error))

    def recall(self, group: Sequence[Dispatch]) -> GroupResult | None:
        """The win that an earlier run confirmed on every dispatch of this group, if one did."""
        wins = {each: win for each in group if (win := self.store.win(self._id(each)))}
        if len(wins) < len(group) or len({trial.config for trial, _ in wins.values()}) > 1:
            return None
        winner = wins[group[0]][0]
        if why_not_allowed(winner.config, self.plan.allowed):
            return None
        entry = Entry(winner, {each: standing for each, (_, standing) in wins.items()})
        trials = self.store.trials(self._id(group[0]))
        result = GroupResult.won(entry, "as an earlier run confirmed")
        return result.after(Effort(len(trials), len(trials), count_failures(trials)))

    def forget(self, group: Iterable[Dispatch]) -> None:
        for dispatch in group:
            self.store.forget_win(self._id(dispatch))

    def _allowed(self, group: Sequence[Dispatch]) -> Allowed:
        is_alike = share_geometry([each.problem for each in group])
        return self.plan.allowed if is_alike else Allowed(recipes=False)

    def _without_broken_recipes(self, space: Space, subjects: Sequence[Subject]) -> Space:
        problem = subjects[0].dispatch.problem
        fault = recipe_fault(problem, space, functools.partial(first_failure, self.lab, subjects))
        if fault is None:
            return space
        self.progress.stage(
            f"Recipes do not work here with IREE {iree_version()} ({fault}). "
            "Going on with plain configs."
        )
        return build_space(problem, self.plan.target, Allowed(recipes=False))

    def _prepare(self, dispatch: Dispatch, group: Sequence[Dispatch], stack: ExitStack) -> Subject:
        try:
            precision = self.plan.allowed.precision
            return stack.enter_context(self.lab.prepare(dispatch, self.options.seed, precision))
        except (UntunableError, DispatchError) as error:
            if len(group) == 1:
                raise
            raise type(error)(f"its entry reaches {dispatch.name}, where {error}") from error

    def _search_and_decide(
        self, subjects: Sequence[Subject], space: Space, share_is_spent: Callable[[], bool]
    ) -> GroupResult:
        start, lead = time.monotonic(), subjects[0]
        history = History(self.store, self._id(lead.dispatch), space, self.options.retry_failed)
        self._search(lead, space, history, share_is_spent)
        seconds = time.monotonic() - start
        result, failures = self._decide(subjects, history), count_failures(history.trials)
        return result.after(Effort(len(history), len(history.reused), failures, seconds))

    def _search(
        self, subject: Subject, space: Space, history: History, share_is_spent: Callable[[], bool]
    ) -> None:
        search = Search(space, batch_size(self.lab), self.options.seed)
        for rank, trial in history.reused.items():
            search.remember(rank, trial.time_us)
        limit = self._trial_limit()
        total = min(limit or len(space), len(space))

        def show() -> None:
            self.progress.searching(
                len(history), limit and total, subject.default_us, history.best_us
            )

        def should_stop() -> bool:
            # Too many short searches would find nothing, so each gets at least one batch.
            has_results = len(history) >= batch_size(self.lab)
            return self.budget.is_spent or (has_results and share_is_spent())

        show()
        TrialLoop(self.lab, subject, search, history, show).run(total - len(history), should_stop)

    def _decide(self, subjects: Sequence[Subject], history: History) -> GroupResult:
        defaults = {subject.dispatch: subject.default_us for subject in subjects}
        if not history:
            return GroupResult.without_entry(defaults, Verdict.SKIPPED, self.budget.why_spent)
        if all(trial.time_us is None for trial in history.trials):
            return GroupResult.default_kept(defaults, _why_all_failed(history))
        self.progress.stage("re-measuring the best against the default")
        start = time.monotonic()
        # The finalists have seen the first subject's inputs, and no other's.
        seed, precision = self.options.seed, self.plan.allowed.precision
        with self.lab.redraw(subjects[0], seed + 1, precision) as lead:
            finals = Finals(self.lab, [lead, *subjects[1:]], seed, history.disqualify)
            outcome = finals.decide(history.fastest(FINALISTS))
        self.budget.finals_took(time.monotonic() - start)
        if isinstance(outcome, NoWin):
            self.forget(defaults)
            return GroupResult.default_kept(defaults, outcome.reason)
        for dispatch, standing in outcome.standings.items():
            self.store.save_win(self._id(dispatch), outcome.trial, standing)
        return GroupResult.won(outcome)

    def _trial_limit(self) -> int | None:
        if self.options.trials or self.options.time:
            return self.options.trials
        return DEFAULT_CPU_TRIALS if self.lab.measures_on_host else DEFAULT_GPU_TRIALS

    def _id(self, dispatch: Dispatch) -> int:
        return self.store.register(dispatch.name, self.plan.conditions(dispatch, self.timer))


def _why_all_failed(history: History) -> str:
    first = history.trials[0]
    advice = "; --retry-failed tries them again" if first.status in TRANSIENT_CAUSES else ""
    return f"every candidate failed (trial {first.id}, {first.status}: {first.detail}){advice}"
