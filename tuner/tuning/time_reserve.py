"""Keeps enough of a run's time for the finals and the proof of every search that it begins."""

from collections.abc import Sequence
from statistics import fmean

from tuner.measure.measurer import Measurer
from tuner.tuning.finals import expected_seconds
from tuner.tuning.other_sizes import seconds_at_other_sizes
from tuner.tuning.task import Task
from tuner.tuning.task_search import FIRST_TRIALS, TaskSearch
from tuner.workspace.budget import Budget

PROOF_S = 2.0  # of one core, to compile a dispatch's winner alone and in its input


class TimeReserve:
    def __init__(self, tasks: Sequence[Task], measurer: Measurer, budget: Budget) -> None:
        self._tasks, self._measurer, self._budget = tasks, measurer, budget
        self._measured_s = self._expected_s = 0.0  # of the finals so far
        self._overlaps = measurer.runner.policy.overlaps
        self.finals_at_once = measurer.reference.workers if self._overlaps else 1

    @property
    def is_short(self) -> bool:
        """Whether some finals must start now."""
        return self._spare_s(newcomers=0) <= 0

    def has_room_for(self, newcomers: int) -> bool:
        """For so many more searches."""
        return not self._budget.is_spent and self._spare_s(newcomers) > 0

    def note_finals(self, search: TaskSearch, seconds: float) -> None:
        if seconds and not self._overlaps:  # with overlap, that includes waiting for others
            self._measured_s += seconds
            self._expected_s += self.finals_s(search)

    def finals_s(self, search: TaskSearch) -> float:
        benchmarks, share = search.setup.benchmarks, search.remaining_share
        at_own_sizes_s = expected_seconds(self._measurer, benchmarks, share)
        return at_own_sizes_s + seconds_at_other_sizes(benchmarks, share)

    def _spare_s(self, newcomers: int) -> float:
        begun = [task.search for task in self._tasks if task.search]
        # A run always gets as far as its first trials, if it has any time at all.
        if not any(len(search.history) >= FIRST_TRIALS for search in begun):
            return self._budget.remaining_s
        ahead = [task.search for task in self._tasks if task.search and not task.result]
        needed_s = sum(map(self.finals_s, ahead)) + newcomers * fmean(map(self.finals_s, begun))
        if self.finals_at_once > 1:  # however many workers there are, one draws each reference
            needed_s += max((search.lead.reference_s for search in ahead), default=0)
        benchmarks = sum(len(search.setup.benchmarks) for search in begun)
        needed_s += benchmarks * PROOF_S / self._measurer.builder.jobs
        scale = self._measured_s / self._expected_s if self._expected_s else 1
        return self._budget.remaining_s - scale * needed_s
