"""How far one result lies from another."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CHUNK = 2**20


@dataclass(frozen=True)
class Difference:
    """Both figures are infinite if one result has a number where the other has none."""

    largest: float = 0.0  # in any one element
    relative: float = 0.0  # the root mean square of the differences, over that of the elements

    @staticmethod
    def between(expected: NDArray[Any], found: NDArray[Any]) -> "Difference":
        if expected.shape != found.shape:
            return Difference(math.inf, math.inf)
        if expected.tobytes() == found.tobytes():
            return Difference()
        largest = errors = squares = 0.0
        for start in range(0, expected.size, _CHUNK):
            a, b = (
                array.ravel()[start : start + _CHUNK].astype(float) for array in (expected, found)
            )
            is_finite = np.isfinite(a) & np.isfinite(b)
            if not np.array_equal(a[~is_finite], b[~is_finite], equal_nan=True):
                return Difference(math.inf, math.inf)
            a, gaps = a[is_finite], np.abs(a[is_finite] - b[is_finite])
            largest = max(largest, float(gaps.max(initial=0)))
            errors, squares = errors + float(gaps @ gaps), squares + float(a @ a)
        return Difference(largest, math.sqrt(errors / (squares or errors or 1)))

    @staticmethod
    def worst(differences: Iterable["Difference"]) -> "Difference":
        figures = map(astuple, (Difference(), *differences))
        return Difference(*map(max, zip(*figures, strict=True)))
