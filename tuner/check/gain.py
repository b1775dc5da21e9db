"""A spec's gain over the default with its confidence interval, and whether that clears a bar.

A gain is the median of ratios that were each taken in one round, so a machine that is slow today,
or that drifts, does not move it. The interval assumes nothing about the shape of the noise.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from statistics import median

CONFIDENCE = 0.99
# Rounds within one process share its luck, such as where its buffers lie.
SITTINGS_TO_FAIL, MOST_SITTINGS = 3, 8

# Rounds in one process, each with the default's time and the tuned kernel's.
Sitting = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Gain:
    default_us: float
    speedup: float
    low: float
    high: float
    rounds: int = 0

    @staticmethod
    def of(sittings: Sequence[Sitting]) -> "Gain":
        rounds = [each for sitting in sittings for each in sitting]
        ratios = sorted(default_us / tuned_us for default_us, tuned_us in rounds)
        cut = _outside_interval(len(ratios))
        default_us = median(default_us for default_us, _ in rounds)
        return Gain(default_us, median(ratios), ratios[cut], ratios[-1 - cut], len(ratios))

    @staticmethod
    def exactly(default_us: float, speedup: float) -> "Gain":
        return Gain(default_us, speedup, speedup, speedup)

    @property
    def tuned_us(self) -> float:
        return self.default_us / self.speedup

    def slowdown_from(self, other: "Gain") -> tuple[float, float]:
        """The least and the most that it may be. The two gains' errors are independent."""
        slowdown = other.speedup / self.speedup
        below = _combined(other.speedup / other.low, self.high / self.speedup)
        above = _combined(other.high / other.speedup, self.speedup / self.low)
        return slowdown / below, slowdown * above


NO_GAIN = Gain.exactly(default_us=1, speedup=1)


class Call(Enum):
    HOLDS = auto()
    REGRESSED = auto()
    UNCLEAR = auto()


def judge(gain: Gain, expected: Gain, tolerance: float) -> Call:
    least, most = gain.slowdown_from(expected)
    if most <= 1 + tolerance:
        return Call.HOLDS
    return Call.REGRESSED if least > 1 + tolerance else Call.UNCLEAR


def judge_sittings(sittings: Sequence[Sitting], expected: Gain, tolerance: float) -> Call:
    """A regression must show in all the rounds together, and in each of the latest sittings."""
    call = judge(Gain.of(sittings), expected, tolerance)
    latest = [Gain.of([each]).speedup for each in sittings[-SITTINGS_TO_FAIL:]]
    recurs = len(latest) == SITTINGS_TO_FAIL and expected.speedup > (1 + tolerance) * max(latest)
    return Call.UNCLEAR if call is Call.REGRESSED and not recurs else call


def is_firm(sittings: Sequence[Sitting], tolerance: float) -> bool:
    """Whether a gain is known well enough for later ones to be held to it."""
    gain = Gain.of(sittings)
    return len(sittings) >= SITTINGS_TO_FAIL and gain.high / gain.low <= 1 + tolerance / 2


def _outside_interval(count: int) -> int:
    """How many of the sorted values lie beyond each end of the interval for their median."""
    tails = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    return max(sum(2 * tail <= 1 - CONFIDENCE for tail in tails) - 1, 0)


def _combined(*factors: float) -> float:
    return math.exp(math.hypot(*map(math.log, factors)))
