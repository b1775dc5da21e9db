"""A run after an IREE upgrade: it tries each stored winner, and searches only if that fails."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.commands.tune import Run
from tuner.errors import InputError
from tuner.measure.profile import Weights
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Found, across_sizes
from tuner.results.progress import Progress
from tuner.results.regression import default_tolerance
from tuner.results.run import DispatchResult, Review, RunResult, WinnerFate
from tuner.results.timings import Timings
from tuner.store import Store
from tuner.tuning.budget import Budget
from tuner.tuning.group_tuning import GroupTuner
from tuner.tuning.previous_best import PreviousBest
from tuner.tuning.prospect import Prospect
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import Plan

_NEW = "the store does not know it; `iree-tune tune` tunes it"
_NO_WINNER = "it had no winner"


class Upgrade(Run):
    _command = "upgrade"
    _previous_best: PreviousBest

    def __init__(self, plan: Plan, options: Options, budget: Budget, progress: Progress) -> None:
        super().__init__(plan, options, budget, progress)
        self._tolerance = options.tolerance or default_tolerance(plan.toolchain.target)
        self._reviews: dict[Dispatch, Review] = {}
        self._settled: set[Dispatch] = set()

    def execute(self, store: Store) -> RunResult:
        self._previous_best = PreviousBest(store, self._plan)
        winners = list(filter(self._previous_best.of, self._plan.inventory.dispatches))
        if not winners:
            raise InputError(
                f"{self._options.db} has no winner for these inputs on "
                f"{self._plan.devices[0].label}, with these flags, --dim and --exact. "
                "Give the options that they were tuned with, or run `iree-tune tune`."
            )
        result = super().execute(store)
        return replace(result, unreviewed=sum(each not in self._settled for each in winners))

    def _why_not_tuned(self, prospect: Prospect, weights: Weights) -> str | None:
        if prospect.is_urgent or self._had_winner(prospect):
            return None
        return _NO_WINNER if self._previous_best.is_known(prospect.group[0]) else _NEW

    def _tune(self, tuner: GroupTuner, front_end: FrontEnd, prospects: Sequence[Prospect]) -> None:
        self._progress.stage("verifying the stored winners")
        verified = list(filter(self._had_winner, prospects))
        super()._tune(replace(tuner, previous_best=self._previous_best), front_end, verified)
        self._gather()
        results = super()._results()
        for prospect in filter(self._was_reached, verified):
            review = self._review(prospect, results)
            self._reviews |= dict.fromkeys(prospect.group, review)
            self._settled.update(prospect.group if review.fate is WinnerFate.HELD else ())

        again = [each for each in prospects if each.group[0] not in self._settled]
        if again and not self._budget.is_spent:
            self._progress.stage("retuning those that broke or slowed")
            again = [Prospect.of(each.group, self._profile, each.is_urgent) for each in again]
            self._rewrites = [each for each in self._rewrites if each.group[0] in self._settled]
            super()._tune(tuner, front_end, again)
            self._settled.update(d for e in filter(self._was_reached, again) for d in e.group)

    def _results(self) -> dict[Dispatch, DispatchResult]:
        results = super()._results().items()
        return {each: replace(result, review=self._reviews.get(each)) for each, result in results}

    def _times(self, results: Mapping[Dispatch, DispatchResult]) -> dict[Found, Timings]:
        """A logged win ends a dispatch's upgrade, so one that is still to be retuned has none."""
        times = super()._times(results)
        return {d: own for d, own in times.items() if d in self._settled or not own.tuned_us}

    def _had_winner(self, prospect: Prospect) -> bool:
        return any(map(self._previous_best.of, prospect.group))

    def _was_reached(self, prospect: Prospect) -> bool:
        result = prospect.result
        return bool(result and result.results[prospect.group[0]].reason != self._budget.why_spent)

    def _review(self, prospect: Prospect, results: Mapping[Dispatch, DispatchResult]) -> Review:
        """By its gain over the default, which a faster or a busier machine does not change."""
        earlier = {d: each for d in prospect.group if (each := self._previous_best.of(d))}
        before = across_sizes([each.speedup for each in earlier.values()])
        now = across_sizes([results[each].speedup or 1 for each in earlier])
        version = next(iter(earlier.values())).iree_version
        if fault := self._fault(prospect, results[prospect.group[0]]):
            return Review(WinnerFate.BROKE, fault, version, before)
        at_best = across_sizes([_speedup_at_best(results[each]) for each in earlier])
        fate = WinnerFate.SLOWED if before > (1 + self._tolerance) * at_best else WinnerFate.HELD
        return Review(fate, f"it now gives {now:.2f}x", version, before)

    def _fault(self, prospect: Prospect, result: DispatchResult) -> str | None:
        campaign, knobs = prospect.campaign, self._previous_best.knobs_of(prospect.group)
        if campaign is None or result.timings is None:
            return result.reason
        if knobs is None:
            return None
        space = campaign.prepared.space
        if (rank := space.rank_of(knobs)) is None:
            return "its knobs are not in the space, with this IREE and these options"
        config = space.candidate(rank).config
        failed = (e for e in campaign.history.trials if e.config == config and e.time_us is None)
        return next((f"{each.status}: {each.detail}" for each in failed), None)


def _speedup_at_best(result: DispatchResult) -> float:
    """Noise alone should not send a winner back to the search."""
    return max(result.speedup or 1, result.gain.high if result.gain else 1)
