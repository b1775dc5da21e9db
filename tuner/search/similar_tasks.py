"""What searches of similar shapes found, from which a search starts warm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from candidates.space import Knobs


@dataclass(frozen=True)
class Result:
    knobs: Knobs
    estimate_us: float  # the cost model's, in its own space
    time_us: float | None  # None after a failure


# Gives the results of each similar search. They may grow from one call to the next.
Relatives = Callable[[], Sequence[Sequence[Result]]]
