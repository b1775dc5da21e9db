"""A run's stage after its searches: which tasks are worth a rewrite, and what came of each."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from candidates.rewrites.method import Method
from candidates.rewrites.padding import Padding
from candidates.rewrites.split_k import SplitK
from tuner.errors import DispatchError
from tuner.measure.profile import Weights, share_of
from tuner.program.dispatch import Dispatch, sources_of
from tuner.program.roofline import roofline_us
from tuner.results.entry import RewriteEntry, spec_of
from tuner.results.run import DispatchResult, TaskResult, Verdict
from tuner.rewrites.pieces import TunedPieces, tune_pieces
from tuner.rewrites.proposals import Proposal, Proposer
from tuner.rewrites.race import race
from tuner.rewrites.recall import recall_rewrite
from tuner.tuning.over_default import NotStored, Scores, over_default
from tuner.tuning.previous_best import PreviousBest
from tuner.tuning.task import Task
from tuner.validation.proof import Faults
from tuner.workspace.workspace import Workspace

_LEAST_SHARE = 0.01  # of an input's time
_PIECES_SHARE = 0.6  # of the time that a task would get
_KERNEL_US = 4.0  # the least that a second kernel adds, with the gap before it
# What a task costs beside its pieces' trials.
_FINDING_IN_FRONT_ENDS, _PROVING_IN_FRONT_ENDS, _RACE_S = 2, 3, 4.0

_Kinds = Sequence[type[Method]]
_Results = Mapping[Dispatch, DispatchResult]


@dataclass(frozen=True)
class _Win:
    entry: RewriteEntry
    results: _Results
    to_store: Scores


class Rewriter:
    """Whenever it is cut short, it keeps what it has found."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._plan, self._budget = workspace, workspace.plan, workspace.budget
        self._proposer = Proposer(self._plan, workspace.front_end, workspace.measurer.builder.pool)
        options = workspace.options
        self._is_forced: dict[type[Method], bool] = {SplitK: options.split_k, Padding: options.pad}
        self._chosen: dict[Task, _Kinds] = {}
        self._outcomes: dict[Task, _Win | str] = {}  # a string says why there is no rewrite

    @property
    def entries(self) -> list[RewriteEntry]:
        return [win.entry for win in self._outcomes.values() if isinstance(win, _Win)]

    def choose(self, tasks: Sequence[Task], weights: Weights) -> float:
        """Before the tasks' searches. It returns the seconds that those should leave to `tune`."""
        self._outcomes = {task: old for task, old in self._outcomes.items() if task not in tasks}
        shares = {task: share_of(task.default_us, weights) for task in tasks}
        in_order = sorted(tasks, key=shares.__getitem__, reverse=True)
        chosen = {task: kinds for task in in_order if (kinds := self._kinds(task, shares[task]))}
        self._chosen = chosen
        if not (chosen and self._budget.is_limited) or self._plan.toolchain.why_no_rewrites:
            return 0
        share = _PIECES_SHARE * sum(shares[task] for task in chosen) / sum(shares.values())
        seconds = share * self._budget.remaining_s
        return seconds if seconds > self._least_s(next(iter(chosen))) else 0

    def tune(self, previous: PreviousBest | None) -> None:
        """Tunes the chosen tasks' rewrites, and races them against the best single kernels."""
        proposed: dict[Task, list[Proposal]] = {}
        for task in filter(self._leaves_room, self._chosen):
            try:
                proposed[task] = self._propose(task, len(proposed))
            except UntunableError as reason:
                self._outcomes[task] = str(reason)
        if proposed:
            races = math.ceil(len(proposed) / self._workspace.measurer.reference.workers)
            proving_s = _PROVING_IN_FRONT_ENDS * max(map(self._front_end_s, proposed))
            self._budget.reserve(proving_s + races * _RACE_S)
            self._decide(proposed, tune_pieces(self._workspace, [*proposed.values()], previous))

    def recall(self, task: Task) -> None:
        """Takes up its stored rewrite, if none has won now and no single kernel gains more."""
        workspace, dispatches = self._workspace, task.dispatches
        if workspace.options.no_rewrites or isinstance(self._outcomes.get(task), _Win):
            return
        stored, why_spent = workspace.records.recall_rewrites(dispatches), self._budget.why_spent
        whole = task.outcome or TaskResult.without_entry(dispatches, Verdict.SKIPPED, why_spent)
        if len(stored) < len(dispatches) or any(
            result.verdict is Verdict.FAILED or stored[dispatch].speedup < (result.speedup or 1)
            for dispatch, result in whole.results.items()
        ):
            return
        workspace.progress.stage(f"taking up the stored rewrite of {dispatches[0].name}")
        task.earlier = whole
        try:
            entry = recall_rewrite(stored, self._proposer, workspace.measurer.builder.kernels)
        except UntunableError as reason:
            self._outcomes[task] = str(reason)
        else:
            pieces = TunedPieces(TaskResult.won(piece).recalled() for piece in entry.entries)
            self._outcomes[task] = _Win(
                entry, pieces.rewritten(whole, entry).recalled().results, {}
            )

    def results(self, wholes: _Results, dropped: Faults) -> dict[Dispatch, DispatchResult]:
        """A rewrite that lost, or is dropped, leaves the single kernel's result and a note."""
        results = dict(wholes)
        for task, outcome in self._outcomes.items():
            if isinstance(outcome, _Win) and outcome.entry not in dropped:
                results |= outcome.results
            else:
                why = outcome if isinstance(outcome, str) else dropped[outcome.entry].reason
                own = {dispatch: wholes[dispatch] for dispatch in task.dispatches}
                results |= _noting(own, f"not rewritten, because {why}")
        return results

    def _kinds(self, task: Task, share: float) -> _Kinds:
        options, problem = self._workspace.options, task.problem
        is_dynamic = any(dispatch.is_dynamic for dispatch in task.dispatches)
        if options.no_rewrites or options.exact or is_dynamic:
            return []
        kinds = [kind for kind in self._is_forced if kind.applies_to(problem)]
        if task.seed:
            return kinds if task.seed.rewrite else []
        is_large, target = share >= _LEAST_SHARE, self._plan.target
        return [
            kind
            for kind in kinds
            if self._is_forced[kind] or (is_large and kind.may_pay(problem, target))
        ]

    def _leaves_room(self, task: Task) -> bool:
        """Whether the best single kernel is far enough from the roofline to pay for a second."""
        lead = task.dispatches[0]
        if not (best_us := task.result and task.result.results[lead].tuned_us):
            return False
        is_forced = bool(task.seed) or any(map(self._is_forced.get, self._chosen[task]))
        return is_forced or best_us > roofline_us(lead.cases[0], self._plan.target) + _KERNEL_US

    def _propose(self, task: Task, begun: int) -> list[Proposal]:
        budget, kinds = self._budget, self._chosen[task]
        if obstacle := self._plan.toolchain.why_no_rewrites:
            raise UntunableError(obstacle)
        if budget.interrupted or budget.remaining_s < self._least_s(task) + begun * _RACE_S:
            raise UntunableError(budget.why_spent)
        names = " and ".join(kind.kind for kind in kinds)
        self._workspace.progress.stage(f"trying {names} on {task.dispatches[0].name}")
        proposals = self._proposer.propose(task.dispatches, kinds)
        earlier = task.seed and task.seed.rewrite
        return [proposal for proposal in proposals if proposal.method.label == earlier] or proposals

    def _decide(self, proposed: Mapping[Task, Sequence[Proposal]], pieces: TunedPieces) -> None:
        workspace, records = self._workspace, self._workspace.records
        workspace.progress.stage("racing the rewrites against the best single kernels")
        races = {
            task: workspace.measurer.submit(functools.partial(self._race, task.result, own, pieces))
            for task, own in proposed.items()
            if task.result
        }
        for task, running in races.items():
            self._outcomes[task] = outcome = running.result()
            if isinstance(outcome, _Win):
                records.save_rewrite(outcome.entry, outcome.to_store)
                for result in outcome.results.values():
                    workspace.progress.finished(result)
            elif self._disproves_stored(proposed[task], pieces):
                records.forget_rewrites(task.dispatches)

    def _race(
        self, whole: TaskResult, proposals: Sequence[Proposal], pieces: TunedPieces
    ) -> _Win | str:
        measurer, checks = self._workspace.measurer, self._plan.checks
        if self._budget.interrupted:
            return self._budget.why_spent
        try:
            entry = race(self._workspace, whole, proposals, pieces)
        except (UntunableError, DispatchError) as reason:
            return str(reason)
        results = pieces.rewritten(whole, entry).results
        harnesses = {dispatch: launched.harness for dispatch, launched in entry.launched.items()}
        to_store = over_default(measurer, checks, entry.scores, spec_of(entry.entries), harnesses)
        if isinstance(to_store, NotStored):
            return _Win(entry, _noting(results, to_store.note), {})
        return _Win(entry, results, to_store)

    def _disproves_stored(self, lost: Sequence[Proposal], pieces: TunedPieces) -> bool:
        """Not if the time ran out before their pieces were tuned, or the race was another."""
        was_fair = all(map(pieces.has_searched, lost)) or not self._budget.is_spent
        return was_fair and not self._budget.interrupted and self._plan.start_spec is None

    def _least_s(self, task: Task) -> float:
        """Its fixed costs, and as much again as its race for a few trials."""
        front_ends = _FINDING_IN_FRONT_ENDS + _PROVING_IN_FRONT_ENDS
        return front_ends * self._front_end_s(task) + 2 * _RACE_S

    def _front_end_s(self, task: Task) -> float:
        sources, models = sources_of(task.dispatches), self._plan.inventory.models
        return max(model.front_end_s for model in models if model.source in sources)


def _noting(results: _Results, note: str) -> _Results:
    return {
        dispatch: replace(result, reason="; ".join(filter(None, (result.reason, note))))
        for dispatch, result in results.items()
    }
