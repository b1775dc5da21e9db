"""A Gaussian process that learns how far the cost model is from the measured times."""

import numpy as np

from candidates.points import Column, Floats
from candidates.space import Space

# Standard deviations, in units of log time.
_SMOOTH = 0.2
_LINEAR = 0.08
_OFFSET = 1.0
_NOISE = 0.05

_LENGTH = 1.5  # in doublings of a knob
_OPTIMISM = 1.0  # standard deviations
_MAX_OBSERVATIONS = 400
_FAILURE_SLOWDOWN = 2.0


class Surrogate:
    def __init__(self, space: Space, ranks: Column, times_us: Floats) -> None:
        """A time of NaN is a failure."""
        self._space = space
        error = np.log(times_us / space.estimate_us[ranks])
        error -= np.nanmedian(error)
        error[np.isnan(error)] = np.log(_FAILURE_SLOWDOWN)
        kept = _informative(times_us)
        self._origin = self._embed(ranks[kept]).mean(axis=0)
        self._observed = self._embed(ranks[kept]) - self._origin
        noisy = _covariance(self._observed, self._observed) + _NOISE**2 * np.eye(len(kept))
        self._whiten = np.linalg.inv(np.linalg.cholesky(noisy))
        self._weights = self._whiten @ error[kept]

    def choose(self, pool: Column, in_flight: Column, count: int) -> list[int]:
        """The points whose optimistic time is lowest, spread out so that each teaches something."""
        ranks = np.concatenate([in_flight, pool])
        features = self._embed(ranks) - self._origin
        explained = self._whiten @ _covariance(self._observed, features)
        log_time = np.log(self._space.estimate_us[ranks]) + self._weights @ explained
        prior = _SMOOTH**2 + _OFFSET**2 + _LINEAR**2 * np.sum(features**2, axis=1)
        variance = prior - np.sum(explained**2, axis=0)

        taken: list[int] = []
        updates = np.empty((0, len(ranks)))
        while len(taken) < len(in_flight) + min(count, len(pool)):
            score = log_time - _OPTIMISM * np.sqrt(variance.clip(0))
            score[taken] = np.inf
            pick = len(taken) if len(taken) < len(in_flight) else int(np.argmin(score))
            taken.append(pick)
            # Measuring this point will shrink the doubt about its neighbours, whatever it shows.
            shared = _covariance(features[[pick]], features)[0]
            shared -= explained[:, pick] @ explained + updates[:, pick] @ updates
            update = shared / np.sqrt(max(variance[pick], 0) + _NOISE**2)
            variance -= update**2
            updates = np.vstack([updates, update])
        return [int(ranks[pick]) for pick in taken[len(in_flight) :]]

    def _embed(self, ranks: Column) -> Floats:
        """Numbers by their logarithm, choices one-hot, and the cost model's own opinion."""
        parts = [2 * np.log2(self._space.estimate_us[ranks])[:, None]]
        for knob in self._space.knobs:
            codes = self._space.points[knob.name][ranks]
            if knob.labels:
                parts.append(np.eye(len(knob.labels))[codes])
            else:
                parts.append(np.log2(np.maximum(codes, 1.0))[:, None])
        return np.hstack(parts)


def _informative(times_us: Floats) -> Column:
    """The fastest and the latest observations, so that a long search costs no more per batch."""
    if len(times_us) <= _MAX_OBSERVATIONS:
        return np.arange(len(times_us))
    half = _MAX_OBSERVATIONS // 2
    return np.union1d(np.argsort(times_us)[:half], np.arange(len(times_us))[-half:])


def _covariance(a: Floats, b: Floats) -> Floats:
    products = a @ b.T
    distances = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * products
    smooth = np.exp(-distances / (2 * _LENGTH**2))
    return np.asarray(_SMOOTH**2 * smooth + _LINEAR**2 * products + _OFFSET**2)
