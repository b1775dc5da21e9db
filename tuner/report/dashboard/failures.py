"""Counts failed trials by their cause."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from tuner.failures import Cause
from tuner.results.trial import Trial

_EXAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class Tally:
    cause: Cause
    count: int
    example: str


def tally(trials: Iterable[Trial]) -> list[Tally]:
    return combine(
        Tally(each.status, 1, each.detail[:_EXAMPLE_CHARACTERS])
        for each in trials
        if isinstance(each.status, Cause)
    )


def combine(tallies: Iterable[Tally]) -> list[Tally]:
    """One for each cause, the commonest first."""
    counts: Counter[Cause] = Counter()
    examples: dict[Cause, str] = {}
    for each in tallies:
        counts[each.cause] += each.count
        examples.setdefault(each.cause, each.example)
    return [Tally(cause, count, examples[cause]) for cause, count in counts.most_common()]
