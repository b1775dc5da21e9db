"""Keeps enough of a run's time for the finals and the proof of every search that it begins."""

from collections.abc import Sequence
from statistics import fmean

from tuner.measure.measurer import Measurer
from tuner.tuning.budget import Budget
from tuner.tuning.campaign import FIRST_TRIALS, Campaign
from tuner.tuning.finals import expected_seconds
from tuner.tuning.other_sizes import seconds_at_other_sizes
from tuner.tuning.prospect import Prospect

_PROOF_S = 2.0  # of one core, to compile a dispatch's winner alone and in its input


class TimeReserve:
    def __init__(self, prospects: Sequence[Prospect], measurer: Measurer, budget: Budget) -> None:
        self._prospects, self._measurer, self._budget = prospects, measurer, budget
        self._measured_s = self._expected_s = 0.0  # of the finals so far
        self.finals_at_once = measurer.reference.workers if measurer.runner.policy.overlaps else 1

    @property
    def is_short(self) -> bool:
        """Whether some finals must start now."""
        return self._spare_s(newcomers=0) <= 0

    @property
    def has_room_for_a_search(self) -> bool:
        preparing = sum(each.preparing is not None for each in self._prospects)
        return not self._budget.is_spent and self._spare_s(newcomers=preparing + 1) > 0

    def note_finals(self, campaign: Campaign, seconds: float) -> None:
        if (
            not self._measurer.runner.policy.overlaps and seconds
        ):  # elsewhere, that includes waiting for others
            self._measured_s += seconds
            self._expected_s += self._finals_s(campaign)

    def _spare_s(self, newcomers: int) -> float:
        begun = [each.campaign for each in self._prospects if each.campaign]
        # A run always gets as far as its first trials, if it has any time at all.
        if not any(len(each.history) >= FIRST_TRIALS for each in begun):
            return self._budget.remaining_s
        ahead = [each.campaign for each in self._prospects if each.campaign and not each.result]
        needed_s = sum(map(self._finals_s, ahead)) + newcomers * fmean(map(self._finals_s, begun))
        if self.finals_at_once > 1:  # however many workers there are, one draws each reference
            needed_s += max((each.lead.reference_s for each in ahead), default=0)
        benchmarks = sum(len(each.prepared.benchmarks) for each in begun)
        needed_s += benchmarks * _PROOF_S / self._measurer.builder.jobs
        scale = self._measured_s / self._expected_s if self._expected_s else 1
        return self._budget.remaining_s - scale * needed_s

    def _finals_s(self, campaign: Campaign) -> float:
        benchmarks, share = campaign.prepared.benchmarks, campaign.remaining_share
        return expected_seconds(self._measurer, benchmarks, share) + seconds_at_other_sizes(
            benchmarks, share
        )
