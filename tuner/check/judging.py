"""Decides whether a gain has fallen, and when enough has been measured to say so.

A sitting is a set of rounds in one process. Those share its luck, such as where its buffers lie,
and a spell of noise, so no single sitting can fail a check.
"""

import itertools
from collections.abc import Sequence
from enum import Enum, auto

from tuner.gain import Gain, Rounds

SITTINGS_TO_FAIL, MOST_SITTINGS = 3, 10
NO_GAIN = Gain.exactly(default_us=1, speedup=1)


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


def judge_sittings(sittings: Sequence[Rounds], expected: Gain, tolerance: float) -> Call:
    """A regression must show in all the rounds together, and in each of the latest sittings."""
    call = judge(pooled(sittings), expected, tolerance)
    latest = [Gain.of(each).speedup for each in sittings[-SITTINGS_TO_FAIL:]]
    recurs = len(latest) == SITTINGS_TO_FAIL and expected.speedup > (1 + tolerance) * max(latest)
    return Call.UNCLEAR if call is Call.REGRESSED and not recurs else call


def is_settled(sittings: Sequence[Rounds], expected: Gain, tolerance: float) -> bool:
    """It is also settled, as unclear, once the doubt is nearly all the baseline's."""
    if judge_sittings(sittings, expected, tolerance) is not Call.UNCLEAR:
        return True
    return len(sittings) >= SITTINGS_TO_FAIL and is_vague(expected, beside=pooled(sittings))


def is_vague(expected: Gain, beside: Gain) -> bool:
    return expected.spread > 3 * beside.spread


def is_firm(sittings: Sequence[Rounds], tolerance: float) -> bool:
    """Whether a gain is known well enough for later ones to be held to it."""
    return len(sittings) >= SITTINGS_TO_FAIL and pooled(sittings).spread <= tolerance / 3
