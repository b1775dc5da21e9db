"""A run's stage after its searches: which groups are worth a rewrite, and what came of each."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from candidates.errors import UntunableError
from candidates.problem.recognition import PRODUCTS
from candidates.rewrites.method import Method
from candidates.rewrites.padding import Padding
from candidates.rewrites.split_k import SplitK
from candidates.spec.writer import render_spec
from tuner.errors import DispatchError
from tuner.measure.profile import Weights, share_of
from tuner.program.dispatch import Dispatch, sources_of
from tuner.program.roofline import roofline_us
from tuner.results.entry import RewriteEntry
from tuner.results.run import DispatchResult, RewriteResult, TaskResult, Verdict
from tuner.rewrites.proposals import Proposal, Proposer
from tuner.rewrites.race import race
from tuner.rewrites.recall import recall_rewrite
from tuner.rewrites.search import TunedPieces, tune_pieces
from tuner.tuning.over_default import NotStored, Scores, over_default
from tuner.tuning.task import Task
from tuner.validation.proof import Faults
from tuner.workspace.workspace import Workspace

_LEAST_SHARE = 0.01  # of an input's time
_PIECES_SHARE = 0.6  # of the time that a group would get
_KERNEL_US = 4.0  # the least that a second kernel adds, with the gap before it
# What a group costs beside its pieces' trials.
_FINDING_IN_FRONT_ENDS, _PROVING_IN_FRONT_ENDS, _RACE_S = 2, 3, 4.0

_Kinds = Sequence[type[Method]]
_Results = Mapping[Dispatch, DispatchResult]
_Proposed = Sequence[tuple[TaskResult, Sequence[Proposal]]]


@dataclass(frozen=True)
class RewriteOutcome:
    """A rewrite that won, with the results that it gives its group, or else why there is none."""

    group: Sequence[Dispatch]
    entry: RewriteEntry | None = None
    results: _Results = field(default_factory=dict)
    reason: str = ""
    over_default: Scores = field(default_factory=dict)  # the entry's, if the store may keep it

    def over(self, whole: _Results, dropped: Faults) -> _Results:
        """The group's results. A rewrite that is dropped leaves the single kernel, and a note."""
        fault = self.entry and dropped.get(self.entry)
        if self.entry and not fault:
            return self.results
        note = f"not rewritten, because {fault.reason if fault else self.reason}"
        return _noting({each: whole[each] for each in self.group}, note)


class Rewriter:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._plan, self._options = workspace, workspace.plan, workspace.options
        self._budget, self._progress = workspace.budget, workspace.progress
        self._measurer, self._front_end = workspace.measurer, workspace.front_end
        self._chosen: dict[Task, list[type[Method]]] = {}
        self._is_forced: dict[type[Method], bool] = {
            SplitK: workspace.options.split_k,
            Padding: workspace.options.pad,
        }

    def choose(self, tasks: Sequence[Task], weights: Weights) -> float:
        """Notes those to consider, and returns the seconds that the searches should leave them."""
        shares = {each: share_of(each.default_us, weights) for each in tasks}
        in_order = sorted(tasks, key=shares.__getitem__, reverse=True)
        chosen = {each: kinds for each in in_order if (kinds := self._kinds(each, shares[each]))}
        self._chosen = chosen
        if not (chosen and self._budget.is_limited) or self._plan.toolchain.why_no_rewrites:
            return 0
        share = _PIECES_SHARE * sum(shares[each] for each in chosen) / sum(shares.values())
        seconds = share * self._budget.remaining_s
        return seconds if seconds > self._least_s(next(iter(chosen)).dispatches) else 0

    def tune(self) -> Iterator[tuple[Task, RewriteOutcome]]:
        """After the searches of the tasks."""
        proposed: list[tuple[TaskResult, list[Proposal]]] = []
        tasks = []
        for task, kinds in self._chosen.items():
            if not ((whole := task.result) and self._leaves_room(task, whole, kinds)):
                continue
            try:
                proposals = self._propose(task, kinds, len(proposed))
                proposed.append((whole, proposals))
                tasks.append(task)
            except UntunableError as reason:
                yield task, RewriteOutcome(list(whole.results), reason=str(reason))
        if proposed:
            yield from zip(tasks, self._decide(proposed, self._search(proposed)), strict=True)

    def recall(self, whole: TaskResult) -> RewriteOutcome | None:
        """The group's stored rewrite, if that gained as much as its single kernel does."""
        group = list(whole.results)
        stored = {} if self._options.no_rewrites else self._workspace.records.recall_rewrites(group)
        if len(stored) < len(group) or any(
            each.verdict is Verdict.FAILED or stored[dispatch].speedup < (each.speedup or 1)
            for dispatch, each in whole.results.items()
        ):
            return None
        self._progress.stage(f"taking up the stored rewrite of {group[0].name}")
        proposer = Proposer(self._plan, self._front_end, self._measurer.builder.pool)
        try:
            entry = recall_rewrite(stored, proposer, self._measurer.builder.kernels)
        except UntunableError as reason:
            return RewriteOutcome(group, reason=str(reason))
        wins = (TaskResult.won(each).recalled() for each in entry.entries)
        tuned = TunedPieces({piece.ir: each for each in wins for piece in each.results})
        results = {d: _result(each, entry, d, tuned) for d, each in whole.results.items()}
        return RewriteOutcome(group, entry, TaskResult(results).recalled().results)

    def _kinds(self, task: Task, share: float) -> list[type[Method]]:
        options, problem = self._options, task.problem
        if options.no_rewrites or options.exact or any(each.is_dynamic for each in task.dispatches):
            return []
        if task.seed:
            had_one = task.seed.rewrite
            return [kind for kind in self._is_forced if had_one and kind.applies_to(problem)]
        return [
            kind
            for kind, is_forced in self._is_forced.items()
            if kind.applies_to(problem)
            and (is_forced or (share >= _LEAST_SHARE and kind.may_pay(problem, self._plan.target)))
        ]

    def _leaves_room(self, task: Task, whole: TaskResult, kinds: _Kinds) -> bool:
        """Whether the best single kernel is far enough from the roofline to pay for a second."""
        dispatch, result = next(iter(whole.results.items()))
        least_us = roofline_us(dispatch.cases[0], self._plan.target) + _KERNEL_US
        is_forced = any(map(self._is_forced.get, kinds)) or bool(task.seed)
        return result.tuned_us is not None and (is_forced or result.tuned_us > least_us)

    def _propose(self, task: Task, kinds: _Kinds, begun: int) -> list[Proposal]:
        plan, budget, group = self._plan, self._budget, task.dispatches
        if obstacle := plan.toolchain.why_no_rewrites:
            raise UntunableError(obstacle)
        if budget.interrupted or budget.remaining_s < self._least_s(group) + begun * _RACE_S:
            raise UntunableError(budget.why_spent)
        self._progress.stage(
            f"trying {' and '.join(each.kind for each in kinds)} on {group[0].name}"
        )
        proposals = Proposer(plan, self._front_end, self._measurer.builder.pool).propose(
            group, kinds
        )
        earlier = task.seed and task.seed.rewrite
        return [each for each in proposals if each.method.label == earlier] or proposals

    def _search(self, proposed: _Proposed) -> TunedPieces:
        front_end_s = max(self._front_end_s(list(each.results)) for each, _ in proposed)
        races = math.ceil(len(proposed) / self._measurer.reference.workers)
        self._budget.reserve(_PROVING_IN_FRONT_ENDS * front_end_s + races * _RACE_S)
        pieces = [piece for _, some in proposed for each in some for piece in each.pieces]
        rivals = max(len(some) for _, some in proposed)
        return tune_pieces(self._workspace, pieces, rivals)

    def _decide(self, proposed: _Proposed, tuned: TunedPieces) -> Iterator[RewriteOutcome]:
        self._progress.stage("racing the rewrites against the best single kernels")
        races = [functools.partial(self._race, *each, tuned) for each in proposed]
        running = list(map(self._measurer.submit, races))
        for (_, proposals), chore in zip(proposed, running, strict=True):
            outcome = chore.result()
            if outcome.entry:
                self._workspace.records.save_rewrite(outcome.entry, outcome.over_default)
            elif self._disproves_stored(proposals, tuned):
                self._workspace.records.forget_rewrites(outcome.group)
            for each in outcome.results.values():
                self._progress.finished(each)
            yield outcome

    def _race(
        self, whole: TaskResult, proposals: Sequence[Proposal], tuned: TunedPieces
    ) -> RewriteOutcome:
        group = list(whole.results)
        if self._budget.interrupted:
            return RewriteOutcome(group, reason=self._budget.why_spent)
        entries = {each: tuned.entries_of(each.pieces) for each in proposals}
        try:
            entry = race(self._measurer, self._plan.checks, whole, entries)
        except (UntunableError, DispatchError) as reason:
            return RewriteOutcome(group, reason=str(reason))
        results = {d: _result(each, entry, d, tuned) for d, each in whole.results.items()}
        spec = render_spec([each.for_spec() for each in entry.entries])
        harnesses = {d: each.harness for d, each in entry.launched.items()}
        to_store = over_default(self._measurer, self._plan.checks, entry.scores, spec, harnesses)
        if isinstance(to_store, NotStored):
            return RewriteOutcome(group, entry, _noting(results, to_store.note))
        return RewriteOutcome(group, entry, results, over_default=to_store)

    def _disproves_stored(self, lost: Sequence[Proposal], tuned: TunedPieces) -> bool:
        """Not if the time ran out before their pieces were tuned, or the race was another."""
        pieces = [piece for each in lost for piece in each.pieces]
        was_fair = tuned.has_searched(pieces) or not self._budget.is_spent
        return (
            was_fair and not self._budget.interrupted and self._measurer.builder.start_spec is None
        )

    def _least_s(self, group: Sequence[Dispatch]) -> float:
        """Its fixed costs, and as much again as its race for a few trials."""
        front_ends = _FINDING_IN_FRONT_ENDS + _PROVING_IN_FRONT_ENDS
        return front_ends * self._front_end_s(group) + 2 * _RACE_S

    def _front_end_s(self, group: Sequence[Dispatch]) -> float:
        sources = sources_of(group)
        return max(e.front_end_s for e in self._plan.inventory.models if e.source in sources)


def _noting(results: _Results, note: str) -> _Results:
    reasons = {d: "; ".join(filter(None, (each.reason, note))) for d, each in results.items()}
    return {d: replace(results[d], reason=each) for d, each in reasons.items()}


def _result(
    whole: DispatchResult, entry: RewriteEntry, dispatch: Dispatch, tuned: TunedPieces
) -> DispatchResult:
    score, launched = entry.scores[dispatch], entry.launched[dispatch]
    pieces = tuple(map(tuned.result_of, launched.pieces))
    return replace(
        whole,
        timings=score.timings,
        verdict=Verdict.TUNED,
        reason=whole.reason if whole.verdict is Verdict.TUNED else "",
        winner=next(each.winner for each in pieces if each.kind in PRODUCTS),
        error=score.error,
        gain=score.gain,
        rewrite=RewriteResult(entry.method, whole.tuned_us or score.timings.default_us, pieces),
    )
