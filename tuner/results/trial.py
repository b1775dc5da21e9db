"""A trial: one candidate, compiled, verified and measured."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from candidates.space import Knobs
from tuner.failures import Cause
from tuner.program.dispatch import Dispatch
from tuner.program.invocation import Invocation
from tuner.results.timings import SizeResult, Timings
from tuner.stats.difference import Difference
from tuner.stats.gain import Gain


class Outcome(StrEnum):
    """How a right kernel got its time."""

    MEASURED = "measured"
    ABANDONED = "abandoned"  # too slow to be worth timing closely
    DUPLICATE = "duplicate"  # the same binary as an earlier trial, or as the default


Status = Outcome | Cause


def parse_status(name: str) -> Status:
    return Cause(name) if name in list(Cause) else Outcome(name)


@dataclass(frozen=True)
class Trial:
    knobs: Knobs
    config: str
    status: Status
    time_us: float | None = None  # None after a failure
    detail: str = ""
    digest: str | None = None  # None if nothing was compiled
    id: int | None = None  # given by the store
    estimate_us: float | None = None  # the cost model's. Those stored before format 5 have none
    is_doubted: bool = False  # a wrong result by the reference from before format 7, which erred


@dataclass(frozen=True)
class Score:
    """How one dispatch did in the finals, under the winning trial's config."""

    timings: Timings
    digest: str  # of the binary that was verified
    # The store keeps none of these.
    sizes: tuple[SizeResult, ...] = field(default=(), compare=False)  # those it was tuned for
    other_sizes: tuple[SizeResult, ...] = field(default=(), compare=False)
    error: Difference | None = field(default=None, compare=False)  # against the default's output
    gain: Gain | None = field(default=None, compare=False)  # by paired rounds

    @staticmethod
    def without_gain(time_us: float, digest: str) -> "Score":
        """Of a fallback, since a broken default has no time to gain on."""
        return Score(Timings(time_us, time_us), digest)

    def saved_us(self, dispatch: Dispatch, invocation: Invocation) -> float:
        """In all the dispatch's calls within one call of a model."""
        by_size = [size.timings for size in self.sizes] or [self.timings] * len(dispatch.cases)
        return sum(
            case.calls.get(invocation, 0) * (timings.default_us - timings.current_us)
            for case, timings in zip(dispatch.cases, by_size, strict=True)
        )


def count_failures(trials: Iterable[Trial]) -> Counter[Cause]:
    return Counter(trial.status for trial in trials if isinstance(trial.status, Cause))
