"""A trial: one candidate, compiled, verified and measured."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from candidates.space import Knobs
from tuner.failures import Cause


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


@dataclass(frozen=True)
class Standing:
    """How one dispatch fared in the finals, under the winning trial's config."""

    default_us: float
    tuned_us: float
    digest: str  # of the binary that was verified


def count_failures(trials: Iterable[Trial]) -> Counter[Cause]:
    return Counter(trial.status for trial in trials if isinstance(trial.status, Cause))
