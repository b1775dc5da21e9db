"""A task: the dispatches that one matcher reaches, and so share one search and one entry."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from candidates.problem import Problem
from candidates.space import Knobs
from tuner.measure.profile import Profile, Weights, by_invocation, share_of
from tuner.program.dispatch import Dispatch
from tuner.program.invocation import Invocation
from tuner.program.roofline import roofline_us
from tuner.results.run import TaskResult, Verdict
from tuner.tuning.task_search import FIRST_TRIALS, TaskSearch

_LEAST_HEADROOM = 0.1  # the roofline is only nominal, and caches can beat it
_DIMINISHING = 1.5  # a trial's worth falls with this power of the number before it


@dataclass(frozen=True)
class Seed:
    """An earlier winner. A task that has a seed tries nothing else."""

    knobs: Knobs | None  # of the best single kernel, if that beat the default
    rewrite: str | None  # the label of a rewrite that beat that kernel


@dataclass(eq=False)
class Task:
    """The scheduler gives it a `search` and then, after the finals, a `result`."""

    dispatches: Sequence[Dispatch]  # the costliest first
    default_us: Mapping[Invocation, float]
    headroom: float  # the share of that time which lies above the roofline
    is_urgent: bool = False  # without an entry for it, the model does not compile, or is wrong
    compile_fault: str = ""  # why a default does not compile within its model
    seed: Seed | None = None
    earlier: TaskResult | None = None  # from the store, or from an earlier search of this run
    search: TaskSearch | None = None
    result: TaskResult | None = None

    @staticmethod
    def of(dispatches: Sequence[Dispatch], profile: Profile) -> "Task":
        default_us = profile.spent_us(dispatches)
        least_us = by_invocation(dispatches, lambda case: roofline_us(case, profile.target))
        return Task(dispatches, default_us, 1 - least_us.total() / default_us.total())

    @property
    def problem(self) -> Problem:
        return self.dispatches[0].problem

    @property
    def outcome(self) -> TaskResult | None:
        """A task that is skipped keeps what was known of it."""
        if self.result is None or self.result.is_skipped:
            return self.earlier or self.result
        return self.result

    @property
    def is_settled(self) -> bool:
        return self.outcome is not None and not self.outcome.is_skipped

    @property
    def was_reached(self) -> bool:
        """Whether the run got far enough to say something about it."""
        is_cut_short = self.search is not None and not self.search.history
        return self.result is not None and not (is_cut_short and self.result.is_skipped)

    @property
    def trials(self) -> int:
        return self.search.asked if self.search else 0

    @property
    def is_young(self) -> bool:
        return self.search is not None and self.trials < FIRST_TRIALS

    @property
    def saved_share(self) -> float:
        return 1 - self.search.remaining_share if self.search else 0.0

    def skip(self, reason: str) -> None:
        self.result = TaskResult.without_entry(self.dispatches, Verdict.SKIPPED, reason)

    def reset(self) -> None:
        """For another search, of its whole space. The store keeps its trials."""
        self.earlier, self.seed, self.search, self.result = self.outcome, None, None, None

    def recoverable_share(self, weights: Weights) -> float:
        """Of the time that the models take as a whole."""
        left = max(self.headroom - self.saved_share, _LEAST_HEADROOM * (1 - self.saved_share))
        return left * share_of(self.default_us, weights)

    def expected_gain(self, weights: Weights) -> float:
        """What its next trial may save."""
        if self.is_urgent and not self.trials:
            return math.inf
        return float(self.recoverable_share(weights) / (1 + self.trials) ** _DIMINISHING)

    def remaining_gain(self, weights: Weights) -> float:
        """What all its further trials may save: the integral of the expected gain."""
        return self.expected_gain(weights) * (1 + self.trials) / (_DIMINISHING - 1)


def projected_us(
    totals_us: Mapping[Invocation, float], tasks: Iterable[Task]
) -> Counter[Invocation]:
    """The models' times, if each search's best so far holds."""
    left_us = Counter(totals_us)
    for task in tasks:
        left_us.subtract({call: task.saved_share * us for call, us in task.default_us.items()})
    return left_us
