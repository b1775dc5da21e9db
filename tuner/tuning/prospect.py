"""How much of a model's time a group of dispatches still promises to give back."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from candidates.problem import Problem
from tuner.measure.profile import Profile, Weights, by_invocation, share_of
from tuner.program.dispatch import Dispatch
from tuner.program.invocation import Invocation
from tuner.program.roofline import roofline_us
from tuner.results.run import TaskResult
from tuner.tuning.campaign import FIRST_TRIALS, Campaign, Prepared
from tuner.tuning.group_tuning import Decision

_LEAST_HEADROOM = 0.1  # the roofline is only nominal, and caches can beat it
_DIMINISHING = 1.5  # a trial's worth falls with this power of the number before it


@dataclass(eq=False)
class Prospect:
    """It goes from `preparing` to `campaign`, to `deciding` and to `result`."""

    group: Sequence[Dispatch]
    default_us: Mapping[Invocation, float]
    headroom: float  # the share of that time which lies above the roofline
    is_urgent: bool  # without an entry for it, the model does not compile, or is wrong
    preparing: Future[Prepared | TaskResult] | None = None
    campaign: Campaign | None = None
    deciding: Future[Decision] | None = None
    result: TaskResult | None = None
    restarts: int = 0  # after finals that found its default, or its fallback, broken

    @staticmethod
    def of(group: Sequence[Dispatch], profile: Profile, is_urgent: bool) -> "Prospect":
        default_us = profile.spent_us(group)
        least_us = by_invocation(group, lambda case: roofline_us(case, profile.target))
        return Prospect(group, default_us, 1 - least_us.total() / default_us.total(), is_urgent)

    @property
    def problem(self) -> Problem:
        return self.group[0].problem

    @property
    def is_active(self) -> bool:
        return bool((self.preparing or self.campaign) and not self.result)

    @property
    def wants_trials(self) -> bool:
        campaign = self.campaign
        return bool(campaign and self.is_searching and campaign.asked < campaign.limit)

    @property
    def is_searching(self) -> bool:
        return bool(self.campaign and not (self.deciding or self.result))

    @property
    def trials(self) -> int:
        return self.campaign.asked if self.campaign else 0

    @property
    def is_young(self) -> bool:
        return bool(self.campaign) and self.trials < FIRST_TRIALS

    @property
    def awaits_first_results(self) -> bool:
        campaign = self.campaign
        if not (campaign and self.is_searching):
            return False
        return len(campaign.history) < min(FIRST_TRIALS, campaign.limit)

    @property
    def saved_share(self) -> float:
        return 1 - self.campaign.remaining_share if self.campaign else 0.0

    def recoverable_share(self, weights: Weights) -> float:
        """Of the time that the models take as a whole."""
        left = max(self.headroom - self.saved_share, _LEAST_HEADROOM * (1 - self.saved_share))
        return left * share_of(self.default_us, weights)

    def promise(self, weights: Weights) -> float:
        """What its next trial may be expected to save."""
        if self.is_urgent and not self.trials:
            return math.inf
        return float(self.recoverable_share(weights) / (1 + self.trials) ** _DIMINISHING)

    def outlook(self, weights: Weights) -> float:
        """What all its further trials may be expected to save: the integral of its promise."""
        return self.promise(weights) * (1 + self.trials) / (_DIMINISHING - 1)

    def is_exhausted(self, weights: Weights, allowance: float) -> bool:
        """Whether more trials are unlikely to save so much of the models' time."""
        campaign = self.campaign
        if not (allowance and campaign and self.wants_trials):
            return False
        return campaign.further_share * share_of(self.default_us, weights) < allowance


def projected_us(
    totals_us: Mapping[Invocation, float], prospects: Sequence[Prospect]
) -> Counter[Invocation]:
    """The models' times, if each search's best so far holds."""
    left = Counter(totals_us)
    for each in prospects:
        left.subtract({key: each.saved_share * time_us for key, time_us in each.default_us.items()})
    return left
