"""Tunes the pieces of any number of rewrites, as the ordinary dispatches that they are."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tuner.measure.profile import Profile
from tuner.program.dispatch import Dispatch, Found, Inventory, Skipped, by_matcher
from tuner.results.entry import Entry
from tuner.results.run import DispatchResult, TaskResult, Verdict
from tuner.tuning.scheduler import tune_tasks
from tuner.tuning.task import Task
from tuner.workspace.workspace import Workspace

_NOT_CALLED = "the entry point does not call it, although the rewrite's time counts it"


@dataclass(frozen=True)
class TunedPieces:
    """By each piece's IR, as several rewrites may share one."""

    outcomes: Mapping[str, TaskResult]

    def entries_of(self, pieces: Sequence[Found]) -> tuple[Entry, ...]:
        outcomes = (self.outcomes.get(each.ir) for each in pieces)
        return tuple(dict.fromkeys(each.entry for each in outcomes if each and each.entry))

    def has_searched(self, pieces: Sequence[Found]) -> bool:
        outcomes = (self.outcomes.get(each.ir) for each in pieces if isinstance(each, Dispatch))
        return all(each and not each.is_skipped for each in outcomes)

    def result_of(self, piece: Found) -> DispatchResult:
        if outcome := self.outcomes.get(piece.ir):
            return next(result for each, result in outcome.results.items() if each.ir == piece.ir)
        reason = piece.reason if isinstance(piece, Skipped) else "the time ran out"
        return DispatchResult.of(piece, Verdict.SKIPPED, reason if piece.calls else _NOT_CALLED)


def tune_pieces(workspace: Workspace, pieces: Sequence[Found], rivals: int) -> TunedPieces:
    """The rewrites of one dispatch, `rivals` in number, share the trials of one."""
    by_calls = sorted(pieces, key=lambda each: each.calls)
    distinct = {each.ir: each for each in by_calls if isinstance(each, Dispatch)}
    inventory = Inventory.of(list(distinct.values()))
    groups = by_matcher(inventory.dispatches, inventory.tunable)
    plan, limit = replace(workspace.plan, inventory=inventory), workspace.trial_limit
    workspace = workspace.with_trials(limit and math.ceil(limit / rivals))
    profile = Profile(plan.target)
    tasks = [Task.of(group, profile) for group in groups.values()]
    totals_us = profile.spent_us(inventory.dispatches)
    tune_tasks(replace(workspace, plan=plan, are_pieces=True), tasks, totals_us)
    results = (task.result for task in tasks if task.result)
    return TunedPieces({piece.ir: each for each in results for piece in each.results})
