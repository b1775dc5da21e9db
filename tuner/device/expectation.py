"""What one output of a model should be, and how much a comparison with that can show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tuner.program.element_types import Array
from tuner.stats.difference import Difference

_NOISE_ROOM = 4
_RESPONSE_ROOM = 2
_TIES = 3
_QUANTIZED = (np.int8, np.int16)


class Evidence(IntEnum):
    """How much it would show that an output agrees, from the least to the most."""

    NOT_FINITE = 0
    CONSTANT = 1
    # Other inputs give about the same, so a wrong kernel near the inputs would too.
    INSENSITIVE = 2
    SENSITIVE = 3


@dataclass(frozen=True)
class Agreement:
    difference: Difference | None  # None if the baseline's output gives nothing to compare with
    is_wrong: bool = False


@dataclass(frozen=True)
class Expectation:
    runs: Sequence[Array]  # the baseline's output, each time that the call was made
    limit: float  # of the gap from those
    evidence: Evidence
    may_round: bool

    @staticmethod
    def of(
        runs: Sequence[Array], again: Sequence[Array], contrast: Array | None, tolerance: float
    ) -> "Expectation":
        """`again` is from a fresh start, and `contrast` for other inputs, if there are any."""
        may_round = tolerance > 0
        limit = max(tolerance, _NOISE_ROOM * _worst_gap(runs, again, may_round))
        response = None if contrast is None else _gap(runs[-1], contrast, may_round)
        return Expectation(runs, limit, _evidence(runs, response, limit), may_round)

    def judge(self, found: Sequence[Array]) -> Agreement:
        if self.evidence is Evidence.NOT_FINITE:  # rounding may decide which elements overflow
            return Agreement(None)
        is_wrong = _worst_gap(self.runs, found, self.may_round) > self.limit
        difference = Difference.worst(map(Difference.between, self.runs, found))
        is_shown = is_wrong or self.evidence is not Evidence.CONSTANT
        return Agreement(difference if is_shown else None, is_wrong)


def _evidence(runs: Sequence[Array], response: float | None, limit: float) -> Evidence:
    """`response` is the gap from the output for other inputs."""
    numbers = [run[np.isfinite(run)] for run in runs]
    has_response = response is not None and math.isfinite(response)
    # Infinities that other inputs give in the same places, as a mask does, are no overflow.
    is_whole = all(a.size == b.size for a, b in zip(numbers, runs, strict=True))
    if math.isinf(limit) or not (is_whole or (has_response and numbers[0].size)):
        return Evidence.NOT_FINITE
    is_varied = any((finite != finite[:1]).any() for finite in numbers)
    if response is None:
        response = float(is_varied or runs[0].size == 1)
    if _RESPONSE_ROOM * limit < response < math.inf:
        return Evidence.SENSITIVE
    return Evidence.INSENSITIVE if is_varied else Evidence.CONSTANT


def _worst_gap(expected: Sequence[Array], found: Sequence[Array], may_round: bool) -> float:
    return max(_gap(*pair, may_round) for pair in zip(expected, found, strict=True))


def _gap(expected: Array, found: Array, may_round: bool) -> float:
    relative = Difference.between(expected, found).relative
    if expected.dtype.kind not in "iub" or expected.shape != found.shape:
        return relative
    unequal = int(np.count_nonzero(expected != found))
    if not (may_round and unequal):
        return relative or unequal / max(expected.size, 1)  # a float may hide an integer's low bits
    if expected.dtype in _QUANTIZED:  # which may be unsigned, so 127 lies next to -128
        return Difference.between(expected, expected.astype(np.int32) + (found - expected)).relative
    # Rounding turns an argmax or a comparison that is near a tie into quite another number.
    return min(relative, max(unequal - _TIES, 0) / expected.size)
