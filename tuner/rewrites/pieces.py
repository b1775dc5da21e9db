"""Tunes the pieces of any number of rewrites, as the ordinary dispatches that they are."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from candidates.problem.recognition import PRODUCTS
from tuner.measure.profile import Profile
from tuner.program.dispatch import Dispatch, Found, Inventory, Skipped, by_matcher
from tuner.results.entry import Entry, RewriteEntry
from tuner.results.run import DispatchResult, RewriteResult, TaskResult, Verdict
from tuner.rewrites.proposals import Proposal
from tuner.tuning.previous_best import PreviousBest
from tuner.tuning.scheduler import tune_tasks
from tuner.tuning.task import Seed, Task
from tuner.workspace.workspace import Workspace

_NOT_CALLED = "the entry point does not call it, although the rewrite's time counts it"


class TunedPieces:
    def __init__(self, tasks: Iterable[TaskResult]) -> None:
        # By each piece's IR, as several rewrites may share one.
        self._tasks = {piece.ir: task for task in tasks for piece in task.results}

    def entries_of(self, proposal: Proposal) -> tuple[Entry, ...]:
        tasks = (self._tasks.get(piece.ir) for piece in proposal.pieces)
        return tuple(dict.fromkeys(task.entry for task in tasks if task and task.entry))

    def has_searched(self, proposal: Proposal) -> bool:
        tunable = (piece.ir for piece in proposal.pieces if isinstance(piece, Dispatch))
        return all(task and not task.is_skipped for task in map(self._tasks.get, tunable))

    def rewritten(self, whole: TaskResult, entry: RewriteEntry) -> TaskResult:
        """The result of a task, once this rewrite takes its single kernel's place."""
        results = {}
        for dispatch, single in whole.results.items():
            score = entry.scores[dispatch]
            pieces = tuple(map(self._result_of, entry.launched[dispatch].pieces))
            single_us = single.tuned_us or score.timings.default_us
            results[dispatch] = replace(
                single,
                timings=score.timings,
                verdict=Verdict.TUNED,
                reason=single.reason if single.verdict is Verdict.TUNED else "",
                winner=next(piece.winner for piece in pieces if piece.kind in PRODUCTS),
                error=score.error,
                gain=score.gain,
                rewrite=RewriteResult(entry.method, single_us, pieces),
            )
        return TaskResult(results)

    def _result_of(self, piece: Found) -> DispatchResult:
        if task := self._tasks.get(piece.ir):
            return next(result for tuned, result in task.results.items() if tuned.ir == piece.ir)
        reason = piece.reason if isinstance(piece, Skipped) else "the time ran out"
        return DispatchResult.of(piece, Verdict.SKIPPED, reason if piece.calls else _NOT_CALLED)


def tune_pieces(
    workspace: Workspace, by_task: Sequence[Sequence[Proposal]], previous: PreviousBest | None
) -> TunedPieces:
    """A task's proposals share the trials of one. Given `previous` winners, it tries only those."""
    pieces = (piece for rivals in by_task for proposal in rivals for piece in proposal.pieces)
    by_calls = sorted(pieces, key=lambda piece: piece.calls)
    distinct = {piece.ir: piece for piece in by_calls if isinstance(piece, Dispatch)}
    inventory = Inventory.of(list(distinct.values()))
    plan, limit = replace(workspace.plan, inventory=inventory), workspace.trial_limit
    workspace = workspace.with_trials(limit and math.ceil(limit / max(map(len, by_task))))
    profile, reached = Profile(plan.target), by_matcher(inventory.dispatches, inventory.tunable)
    tasks = [Task.of(dispatches, profile) for dispatches in reached.values()]
    if previous:
        for task in tasks:
            task.seed = previous.seed_for(task.dispatches) or Seed(None, None)
    totals_us = profile.spent_us(inventory.dispatches)
    tune_tasks(replace(workspace, plan=plan, are_pieces=True), tasks, totals_us)
    return TunedPieces(task.result for task in tasks if task.result)
