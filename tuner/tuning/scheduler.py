"""Gives each trial to the group of dispatches that promises the most of a model's time for it."""

import functools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from candidates.errors import UntunableError
from candidates.space import Candidate
from tuner.errors import DispatchError
from tuner.measure.profile import Weights, share_of, weights_of
from tuner.program.dispatch import Dispatch
from tuner.program.invocation import Invocation
from tuner.results.progress import Progress
from tuner.results.run import TaskResult, Verdict
from tuner.tuning.budget import Budget
from tuner.tuning.campaign import Campaign, Prepared
from tuner.tuning.group_tuning import GroupTuner
from tuner.tuning.loop import TrialLoop
from tuner.tuning.preparation import Preparer
from tuner.tuning.prospect import Prospect, projected_us
from tuner.tuning.time_reserve import TimeReserve

_POLL_S = 0.1
_MOST_RESTARTS = 2


class Scheduler:
    def __init__(
        self,
        prospects: Sequence[Prospect],
        totals_us: Mapping[Invocation, float],
        tuner: GroupTuner,
        preparer: Preparer,
        budget: Budget,
        progress: Progress,
    ) -> None:
        self._prospects, self._totals_us, self._tuner = prospects, totals_us, tuner
        self._preparer, self._budget, self._progress = preparer, budget, progress
        self._measurer = tuner.measurer
        # Without a time limit every search runs its course, so few need be open at a time.
        self._finishes_first = not budget.is_limited
        self._time_reserve = TimeReserve(prospects, self._measurer, budget)

    def run(self) -> None:
        """Leaves a result in each prospect that was reached."""
        TrialLoop(self._measurer, self, self._show).run(self._must_stop)
        for each in self._prospects:
            if each.preparing and each.preparing.cancel():
                each.preparing = None
        if any(each.is_searching for each in self._prospects):
            self._progress.stage("re-measuring the best against the defaults")
        while True:
            self._advance(is_over=True)
            if not (running := self._running()):
                return
            wait(running, _POLL_S, FIRST_COMPLETED)

    def choose(self, count: int) -> list[tuple[Campaign, Candidate]]:
        self._advance(is_over=False)
        left_us = projected_us(self._totals_us, self._prospects)
        weights = weights_of(left_us)
        self._close_exhausted(weights, inputs=share_of(left_us, weights))
        while self._close_least_promising(weights):
            self._advance(is_over=False)
        chosen: list[tuple[Campaign, Candidate]] = []
        while len(chosen) < count and (prospect := self._most_promising(weights)):
            assert prospect.campaign
            if not prospect.campaign.has_room:
                break
            chosen.append((prospect.campaign, prospect.campaign.ask()))
        return chosen

    def is_done(self) -> bool:
        return all(each.result for each in self._prospects)

    def abandon(self, campaign: Campaign, error: DispatchError) -> None:
        prospect = next(each for each in self._prospects if each.campaign is campaign)
        self._finish(prospect, TaskResult.of_error(prospect.group, error))

    def _close_exhausted(self, weights: Weights, inputs: float) -> None:
        """Each search may forgo an equal part of the gain that is not worth while."""
        allowance = self._tuner.options.worthwhile_gain * inputs / len(self._prospects)
        for each in self._prospects:
            if each.campaign and each.is_exhausted(weights, allowance):
                each.campaign.close()
                self._advance(is_over=False)

    def _close_least_promising(self, weights: Weights) -> bool:
        """Finals mostly load the device, so the better searches can go on beside them."""
        still_open = [each for each in self._prospects if each.wants_trials]
        unfinished = sum(bool(each.campaign and not each.result) for each in self._prospects)
        is_full = unfinished - len(still_open) >= self._time_reserve.finals_at_once
        grown = [each for each in still_open if not each.is_young]
        if is_full or not (grown and self._time_reserve.is_short):
            return False
        # Not by promise: giving each trial to the highest leaves all of those about level.
        least = min(grown, key=lambda each: each.outlook(weights))
        assert least.campaign
        least.campaign.close()
        return True

    def _most_promising(self, weights: Weights) -> Prospect | None:
        """On the way, it starts to prepare those that promise more than any open search.

        Beside a GPU, lesser searches fill the cores that a better one has no room for yet.
        """

        def priority(each: Prospect) -> tuple[bool, float]:
            goes_first = each.is_young or (self._finishes_first and each.is_searching)
            return goes_first, each.promise(weights)

        may_prepare = self._may_prepare()
        for each in sorted(self._prospects, key=priority, reverse=True):
            if may_prepare and not (each.is_active or each.result):
                failed = self._tuner.failed_configs(each.group)
                chore = functools.partial(self._prepare, each.group, failed)
                each.preparing = self._measurer.submit(chore)
                self._open_if_prepared(each)
                may_prepare = self._may_prepare()
            is_ready = not self._measurer.runner.policy.overlaps or (
                each.campaign and each.campaign.has_room
            )
            if each.wants_trials and is_ready:
                return each
        return None

    def _may_prepare(self) -> bool:
        preparing = sum(each.preparing is not None for each in self._prospects)
        return (
            preparing < math.ceil(self._measurer.builder.jobs / 2)
            and self._time_reserve.has_room_for_a_search
        )

    def _prepare(self, group: Sequence[Dispatch], failed: set[str]) -> Prepared | TaskResult:
        try:
            return self._preparer.prepare(group, failed)
        except (UntunableError, DispatchError) as error:
            return TaskResult.of_error(group, error)

    def _advance(self, is_over: bool) -> None:
        for each in self._prospects:
            self._open_if_prepared(each)
            is_busy = each.wants_trials or (each.campaign and each.campaign.in_flight)
            if each.campaign and each.is_searching and (is_over or not is_busy):
                self._start_finals(each, each.campaign)
            if each.campaign and each.deciding and each.deciding.done():
                decision, each.deciding = each.deciding.result(), None
                self._time_reserve.note_finals(each.campaign, decision.seconds)
                result = self._tuner.conclude(each.campaign, decision)
                if is_over or not self._restart_if_broken(each, each.campaign, result):
                    self._finish(each, result)

    def _restart_if_broken(
        self, prospect: Prospect, campaign: Campaign, result: TaskResult
    ) -> bool:
        """To find a fallback, or another one. The store keeps its trials."""
        is_wrong = any(
            each in self._measurer.reference.witness.condemned for each in prospect.group
        )
        is_broken = is_wrong or campaign.prepared.repair is not None
        if result.entry or not is_broken or prospect.restarts == _MOST_RESTARTS:
            return False
        campaign.prepared.test_data.close()
        prospect.campaign, prospect.is_urgent = None, True
        prospect.restarts += 1
        return True

    def _open_if_prepared(self, prospect: Prospect) -> None:
        if prospect.preparing and prospect.preparing.done():
            prepared, prospect.preparing = prospect.preparing.result(), None
            if isinstance(prepared, TaskResult):
                self._finish(prospect, prepared)
            else:
                self._measurer.resources.callback(prepared.test_data.close)
                prospect.campaign = self._tuner.begin(prepared)

    def _start_finals(self, prospect: Prospect, campaign: Campaign) -> None:
        if campaign.history:
            prospect.deciding = self._measurer.submit(self._tuner.finals_for(campaign))
        else:
            reason = self._budget.why_spent
            self._finish(
                prospect, TaskResult.without_entry(prospect.group, Verdict.SKIPPED, reason)
            )

    def _finish(self, prospect: Prospect, result: TaskResult) -> None:
        prospect.result = result
        if prospect.campaign and not prospect.campaign.in_flight:
            prospect.campaign.prepared.test_data.close()
        for each in result.results.values():
            self._progress.finished(each)

    def _must_stop(self) -> bool:
        time_reserve = self._time_reserve
        active = sum(each.is_active for each in self._prospects)
        if not active:
            return not time_reserve.has_room_for_a_search
        # Preparing costs more than a search's first trials, so none is dropped before those.
        if any(each.preparing or each.awaits_first_results for each in self._prospects):
            return self._budget.is_spent
        return self._budget.is_spent or (
            active <= time_reserve.finals_at_once and time_reserve.is_short
        )

    def _running(self) -> list[Future[Any]]:
        return [job for each in self._prospects for job in (each.preparing, each.deciding) if job]

    def _show(self) -> None:
        campaigns = [each.campaign for each in self._prospects if each.campaign]
        left_us, per_search = (
            projected_us(self._totals_us, self._prospects),
            self._tuner.trial_limit,
        )
        unopened = sum(not (each.campaign or each.result) for each in self._prospects)
        limit = per_search and per_search * unopened + sum(each.limit for each in campaigns)
        weights = weights_of(self._totals_us)
        speedup = share_of(self._totals_us, weights) / share_of(left_us, weights)
        self._progress.searching(sum(len(each.history) for each in campaigns), limit, speedup)
