"""A kernel's gain over the default, with its confidence interval.

A gain is the median of ratios that were each taken in one round, so a machine that is slow today,
or that drifts, does not move it. The interval assumes nothing about the shape of the noise.
Every speed-up is estimated here. The tuned time follows from it, so that the two times give it.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

CONFIDENCE = 0.95
NOISE = 1.02  # a smaller ratio of two times counts as none
ATTEMPTS = 4  # at the sign test, each with more rounds
_FALSE_WIN_RATE = 0.01  # over all attempts

# Each with the default's time and the tuned kernel's.
Rounds = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Gain:
    default_us: float
    speedup: float
    low: float
    high: float
    rounds: int = 0

    @staticmethod
    def of(rounds: Rounds) -> "Gain":
        ratios = sorted(default_us / tuned_us for default_us, tuned_us in rounds)
        cut = _outside_interval(len(ratios))
        default_us = median(default_us for default_us, _ in rounds)
        return Gain(default_us, median(ratios), ratios[cut], ratios[-1 - cut], len(ratios))

    @staticmethod
    def between(default_us: Iterable[float], tuned_us: Iterable[float]) -> "Gain":
        """From each side's time in every round."""
        return Gain.of(list(zip(default_us, tuned_us, strict=True)))

    @staticmethod
    def exactly(default_us: float, speedup: float) -> "Gain":
        return Gain(default_us, speedup, speedup, speedup)

    @property
    def tuned_us(self) -> float:
        return self.default_us / self.speedup

    @property
    def spread(self) -> float:
        return self.high / self.low - 1

    def slowdown_from(self, other: "Gain") -> tuple[float, float]:
        """The least and the most that it may be. The two gains' errors are independent."""
        slowdown = other.speedup / self.speedup
        below = _combined(other.speedup / other.low, self.high / self.speedup)
        above = _combined(other.high / other.speedup, self.speedup / self.low)
        return slowdown / below, slowdown * above


def is_real_gain(default_us: Sequence[float], tuned_us: Sequence[float]) -> bool:
    """A sign test on paired rounds."""
    pairs = list(zip(default_us, tuned_us, strict=True))
    losses = sum(before < NOISE * after for before, after in pairs)
    by_chance = sum(math.comb(len(pairs), fewer) for fewer in range(losses + 1)) / 2 ** len(pairs)
    return bool(by_chance <= _FALSE_WIN_RATE / ATTEMPTS)


@functools.cache
def _outside_interval(count: int) -> int:
    """How many of the sorted values lie beyond each end of the interval for their median."""
    # The ways for none of them to be below the median, for one to be, and so on.
    ways = itertools.accumulate(range(count), lambda n, k: n * (count - k) // (k + 1), initial=1)
    tails = (total / 2**count for total in itertools.accumulate(ways))
    return max(sum(2 * tail <= 1 - CONFIDENCE for tail in tails) - 1, 0)


def _combined(*factors: float) -> float:
    return math.exp(math.hypot(*map(math.log, factors)))
