"""Decides whether a gain has fallen, and when enough has been measured to say so.

A sitting is a set of rounds in one process. Those share its luck, such as where its buffers lie,
and a spell of noise, so no single sitting can fail a check.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tuner.stats.gain import Gain, Rounds

NO_GAIN = Gain.exactly(default_us=1, speedup=1)


@dataclass(frozen=True)
class Pace:
    least_sittings: int  # for a regression, or for a baseline
    most_sittings: int
    rest_s: float  # between two


GPU_PACE = Pace(least_sittings=3, most_sittings=10, rest_s=0)
# Neighbours on a CPU's cores and caches slow one kernel more than another, for seconds on end.
CPU_PACE = Pace(least_sittings=5, most_sittings=15, rest_s=5)


class Call(Enum):
    HOLDS = auto()
    REGRESSED = auto()
    UNCLEAR = auto()


def pooled(sittings: Sequence[Rounds]) -> Gain:
    return Gain.of([*itertools.chain(*sittings)])


def judge(gain: Gain, expected: Gain, tolerance: float) -> Call:
    least, most = gain.slowdown_from(expected)
    if most <= 1 + tolerance:
        return Call.HOLDS
    return Call.REGRESSED if least > 1 + tolerance else Call.UNCLEAR


def judge_sittings(
    sittings: Sequence[Rounds], expected: Gain, tolerance: float, pace: Pace
) -> Call:
    """A regression must show in all the rounds together, and in each of the latest sittings."""
    call = judge(pooled(sittings), expected, tolerance)
    latest = [Gain.of(each).speedup for each in sittings[-pace.least_sittings :]]
    is_enough = len(latest) == pace.least_sittings
    recurs = is_enough and expected.speedup > (1 + tolerance) * max(latest)
    return Call.UNCLEAR if call is Call.REGRESSED and not recurs else call


def is_settled(sittings: Sequence[Rounds], expected: Gain, tolerance: float, pace: Pace) -> bool:
    """It is also settled, as unclear, once the doubt is nearly all the baseline's."""
    if judge_sittings(sittings, expected, tolerance, pace) is not Call.UNCLEAR:
        return True
    return len(sittings) >= pace.least_sittings and is_vague(expected, beside=pooled(sittings))


def is_vague(expected: Gain, beside: Gain) -> bool:
    return expected.spread > 3 * beside.spread


def is_firm(sittings: Sequence[Rounds], tolerance: float, pace: Pace) -> bool:
    """Whether a gain is known well enough for later ones to be held to it."""
    return len(sittings) >= pace.least_sittings and pooled(sittings).spread <= tolerance / 3
