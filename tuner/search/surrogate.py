"""A Gaussian process that learns how far the cost model is from the measured times.

All its figures are logarithms of times. Before any result, it is the cost model with error bars.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from candidates.space import PIPELINE, Knob
from candidates.space.points import Floats, Points

# Standard deviations of the parts of the model's error.
_OFFSET = 1.0  # that all the points of one space share
_BY_TILE = 0.06
_BY_POINT = 0.07
_LINEAR = 0.035
_NOISE = 0.015
_TRUST = 4  # in those, as a number of results

_CORRELATION = 0.6  # of the errors in two similar spaces
_OPTIMISM = 0.8  # standard deviations
_WORST_ERROR = 0.35  # above the usual one. A spill or a failure says little of its neighbours
_NOISE_OF_SLOW = 0.1  # the noise of a result, as a share of how far it is behind the best


# How far apart one doubling of a knob puts two points, or another choice of it.
_TILE_STEP = 0.7
_PIPELINE_STEP = 2.0
_USUAL_STEP = 0.4
_SLIGHT_STEP = 0.12
_ESTIMATE_STEP = 2.0

_SLIGHT = {"order", "tail", "waves_per_eu"}  # these seldom move a time by much
# These settle how the work falls on the chip, which is what the model most often misjudges.
TILE_KNOBS = (PIPELINE, "tile_m", "tile_n", "tile_g", "vector_m", "vector_n", "vector_g")


@dataclass(frozen=True)
class Embedded:
    """Points, placed so that the cost model is likely to err alike on those that lie close."""

    tiles: Floats  # a row for each point
    rest: Floats

    def __getitem__(self, rows: Sequence[int] | np.ndarray) -> "Embedded":
        return Embedded(self.tiles[rows], self.rest[rows])

    @staticmethod
    def joined(parts: Sequence["Embedded"]) -> "Embedded":
        return Embedded(np.vstack([p.tiles for p in parts]), np.vstack([p.rest for p in parts]))


def embed(knobs: Sequence[Knob], points: Points, slowdowns: Floats) -> Embedded:
    """A point's slowdown is its estimate over the best in its space."""
    tiles, rest = [np.empty((len(points), 0))], [_ESTIMATE_STEP * np.log2(slowdowns)[:, None]]
    for knob in knobs:
        codes = points[knob.name]
        if knob.labels:
            columns = np.eye(len(knob.labels))[codes] / np.sqrt(2)
        else:
            columns = np.log2(np.maximum(codes, 1.0))[:, None]
        (tiles if knob.name in TILE_KNOBS else rest).append(_step(knob.name) * columns)
    return Embedded(np.hstack(tiles), np.hstack(rest))


def _step(name: str) -> float:
    if name in TILE_KNOBS:
        return _PIPELINE_STEP if name == PIPELINE else _TILE_STEP
    return _SLIGHT_STEP if name in _SLIGHT else _USUAL_STEP


@dataclass(frozen=True)
class Observations:
    """The results in one space. A time of NaN is a failure."""

    where: Embedded
    estimates_us: Floats
    times_us: Floats

    @property
    def errors(self) -> Floats:
        errors = np.log(self.times_us / self.estimates_us)
        return np.asarray(np.fmin(errors, _middle(errors) + _WORST_ERROR))

    @property
    def noise(self) -> Floats:
        behind = np.log(self.times_us / np.fmin.reduce(self.times_us, initial=np.inf))
        return np.asarray(np.hypot(_NOISE, _NOISE_OF_SLOW * np.nan_to_num(behind).clip(0, 1)))


@dataclass(frozen=True)
class Forecast:
    picks: list[int]  # positions among the candidates
    expected_gain: float  # of the most promising one over the best so far, as a share of its time


class Surrogate:
    def __init__(self, own: Observations, similar: Sequence[Observations]) -> None:
        parts = [own, *similar]
        self._where = where = Embedded.joined([part.where for part in parts])
        spaces = np.repeat(np.arange(len(parts)), [len(part.times_us) for part in parts])
        self._is_own, is_same = spaces == 0, spaces[:, None] == spaces
        self._best = math.log(np.fmin.reduce(own.times_us, initial=np.inf))
        self._offset = _middle(own.errors)

        covariance = _across_spaces(_covariance(where, where), is_same)
        noise = np.concatenate([part.noise for part in parts])
        self._whiten = np.linalg.inv(np.linalg.cholesky(covariance + np.diag(noise**2)))
        errors = np.concatenate([part.errors - _middle(part.errors) for part in parts])
        self._weights = self._whiten @ errors
        # Where the model errs by more than is usual, as it may on a new chip, error bars grow.
        surprise = (_TRUST + self._weights @ self._weights) / (_TRUST + len(errors))
        self._scale = math.sqrt(max(surprise, 1))

    def forecast(self, where: Embedded, estimates_us: Floats, pending: int, count: int) -> Forecast:
        """Picks those whose optimistic time is lowest, spread out so that each teaches something.

        The first `pending` of the candidates are being measured already.
        """
        between = _across_spaces(_covariance(self._where, where), self._is_own[:, None])
        explained = self._whiten @ between
        mean = np.log(estimates_us) + self._offset + self._weights @ explained
        variance = _variance(where) + _OFFSET**2 - np.sum(explained**2, axis=0)
        gain = _expected_gain(self._best - mean, self._scale**2 * variance)

        def shared_with(pick: int) -> Floats:
            prior = _covariance(where[[pick]], where)[0] + _OFFSET**2
            return np.asarray(prior - explained[:, pick] @ explained)

        taken: list[int] = []
        updates = np.empty((0, len(mean)))
        while len(taken) < min(pending + count, len(mean)):
            score = mean - _OPTIMISM * self._scale * np.sqrt(variance.clip(0))
            score[taken] = np.inf
            taken.append(pick := len(taken) if len(taken) < pending else int(np.argmin(score)))
            # Measuring this point will shrink its neighbours' variance, whatever it shows.
            update = shared_with(pick) - updates[:, pick] @ updates
            update /= np.sqrt(max(variance[pick], 0) + _NOISE**2)
            variance -= update**2
            updates = np.vstack([updates, update])
        return Forecast(taken[pending:], gain)


def _covariance(a: Embedded, b: Embedded) -> Floats:
    """Within one space, and apart from its offset."""
    near_in_tiles = np.exp(-_squared_distances(a.tiles, b.tiles) / 2)
    near_in_rest = np.exp(-_squared_distances(a.rest, b.rest) / 2)
    local = near_in_tiles * (_BY_TILE**2 + _BY_POINT**2 * near_in_rest)
    return np.asarray(local + _LINEAR**2 * (a.rest @ b.rest.T))


def _variance(where: Embedded) -> Floats:
    return np.asarray(_BY_TILE**2 + _BY_POINT**2 + _LINEAR**2 * np.sum(where.rest**2, axis=1))


def _across_spaces(covariance: Floats, is_same_space: np.ndarray) -> Floats:
    return np.where(is_same_space, covariance + _OFFSET**2, _CORRELATION * covariance)


def _squared_distances(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T)


def _expected_gain(leads: Floats, variance: Floats) -> float:
    """The largest expected improvement, with a logistic curve in place of the normal one."""
    spread = np.sqrt(variance.clip(1e-12) * 3) / np.pi
    return 1 - math.exp(-float(np.max(spread * np.logaddexp(0, leads / spread))))


def _middle(errors: Floats) -> float:
    known = errors[~np.isnan(errors)]
    return float(np.median(known)) if len(known) else 0.0
