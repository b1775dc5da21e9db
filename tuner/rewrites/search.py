"""Tunes the pieces of any number of rewrites, as the ordinary dispatches that they are."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tuner.measure.profile import Profile
from tuner.program.dispatch import Dispatch, Found, Inventory, Skipped, groups_reached
from tuner.results.entry import Entry
from tuner.results.progress import Progress
from tuner.results.run import DispatchResult, TaskResult, Verdict
from tuner.tuning.budget import Budget
from tuner.tuning.group_tuning import GroupTuner
from tuner.tuning.preparation import Preparer
from tuner.tuning.prospect import Prospect
from tuner.tuning.scheduler import Scheduler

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


def tune_pieces(
    tuner: GroupTuner, pieces: Sequence[Found], rivals: int, budget: Budget, progress: Progress
) -> TunedPieces:
    """The rewrites of one dispatch, `rivals` in number, share the trials of one."""
    by_calls = sorted(pieces, key=lambda each: each.calls)
    distinct = {each.ir: each for each in by_calls if isinstance(each, Dispatch)}
    inventory = Inventory.of(list(distinct.values()))
    groups = groups_reached(inventory.dispatches, inventory.tunable)
    plan, limit = replace(tuner.plan, inventory=inventory), tuner.trial_limit
    options = replace(tuner.options, trials=limit and math.ceil(limit / rivals))
    tuner = replace(tuner, plan=plan, options=options, are_pieces=True)
    profile = Profile(plan.target)
    prospects = [Prospect.of(group, profile, is_urgent=False) for group in groups.values()]
    preparer = Preparer(plan, tuner.measurer, plan.checks, progress, {})
    Scheduler(
        prospects, profile.spent_us(inventory.dispatches), tuner, preparer, budget, progress
    ).run()
    results = (each.result for each in prospects if each.result)
    return TunedPieces({piece.ir: each for each in results for piece in each.results})
