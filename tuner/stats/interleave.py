"""The one loop that times contenders in turn, so that a device's drift touches all alike."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tuner.failures import Failure

Key = TypeVar("Key")
Sample = TypeVar("Sample")

# Puts the contenders that are left into the order of one round.
Order = Callable[[list[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Race(Generic[Key, Sample]):
    samples: dict[Key, list[Sample]]  # one for each round, of those that never failed
    failures: dict[Key, Failure]


def interleave(
    contenders: Iterable[Key],
    sample: Callable[[Key], Sample | Failure],
    orders: Iterable[Order],
    until: Callable[[Race[Key, Sample]], bool] = lambda _: False,
) -> Race[Key, Sample]:
    """Runs a round for each order, unless `until` holds first. One that fails drops out."""
    race = Race[Key, Sample]({contender: [] for contender in contenders}, {})
    for order in orders:
        if until(race):
            break
        for contender in order(list(race.samples)):
            if isinstance(result := sample(contender), Failure):
                race.failures[contender] = result
                del race.samples[contender]
            else:
                race.samples[contender].append(result)
    return race


def shuffled(rng: random.Random, rounds: int) -> list[Order]:
    return [lambda contenders: rng.sample(contenders, len(contenders))] * rounds


def swapped(swaps: Iterable[bool]) -> list[Order]:
    return [reversed if is_swapped else iter for is_swapped in swaps]


def alternating(rounds: int) -> list[bool]:
    """Swaps by which each of two contenders goes first in turn."""
    return [number % 2 == 1 for number in range(rounds)]
