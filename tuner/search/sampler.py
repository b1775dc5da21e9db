"""An Optuna sampler that proposes only legal points.

Optuna's own samplers draw each knob by itself, and almost no such combination is a legal tiling.
This one picks whole points: those that a surrogate favours.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler

from candidates.space import Space
from candidates.space.points import Column, Floats, Points
from tuner.search.pool import Codes, Pool
from tuner.search.surrogate import Embedded, Observations, Surrogate, embed
from tuner.search.warm_start import PriorResult, WarmStart

RANK = "rank"  # the user attribute that holds a trial's position in the space

_LEADERS = 3
_OWN_RESULTS, _PRIOR_RESULTS = 300, 32  # the most that the surrogate is given of one space
_RESULTS_PER_PICK = 8  # the more is known, the less one result changes, and the more are picked
_MOST_PICKS = 32


def knob_distributions(space: Space) -> dict[str, BaseDistribution]:
    return {knob.name: CategoricalDistribution(space.values_of(knob.name)) for knob in space.knobs}


class SurrogateSampler(BaseSampler):
    def __init__(self, space: Space, seed: int, warm_start: WarmStart) -> None:
        self._space, self._warm_start = space, warm_start
        self._pool, self._picks = Pool(space, seed), deque[int]()
        self._origin = embed(space.knobs, space.points.select(np.array([0])), np.ones(1)).rest
        self.distributions = knob_distributions(space)
        self.expected_gain = 1.0  # of one more trial, as a share of the best time so far

    def put_first(self, rank: int) -> None:
        self._picks = deque([rank, *(pick for pick in self._picks if pick != rank)])

    def infer_relative_search_space(self, *_: Any, **__: Any) -> dict[str, BaseDistribution]:
        return self.distributions

    def sample_relative(self, study: Study, *_: Any, **__: Any) -> dict[str, Any]:
        if not self._picks:
            self.plan(study)
        return dict(self._space.knobs_at(self._picks.popleft()))

    def sample_independent(self, *_: Any, **__: Any) -> Any:
        raise ValueError("only whole points of this space can be sampled")

    def plan(self, study: Study) -> None:
        """Picks the next few points. The space must have an untried one."""
        space = self._space
        trials = [trial for trial in study.get_trials(deepcopy=False) if RANK in trial.user_attrs]
        ranks = np.array([trial.user_attrs[RANK] for trial in trials], np.int64)
        is_finished = np.array([trial.state.is_finished() for trial in trials], bool)
        times_us = np.array([trial.value or np.nan for trial in trials])[is_finished]
        finished, pending = ranks[is_finished], ranks[~is_finished]

        own = space.points.select(finished), space.estimate_us[finished], times_us
        observed, leaders = self._observe(*own, space.estimate_us[0], _OWN_RESULTS)
        similar = [found for task in self._warm_start() if (found := self._observe_similar(task))]
        is_untried = np.ones(len(space), bool)
        is_untried[ranks] = False
        pool = self._pool.draw(is_untried, [*leaders, *(leaders[0] for _, leaders in similar)])

        scored = np.concatenate([pending, pool])
        estimates_us = space.estimate_us[scored]
        where = self._embed(space.points.select(scored), estimates_us / space.estimate_us[0])
        count = min(math.ceil((len(finished) + 1) / _RESULTS_PER_PICK), _MOST_PICKS)
        surrogate = Surrogate(observed, [seen for seen, _ in similar])
        forecast = surrogate.forecast(where, estimates_us, len(pending), count)
        self._picks = deque(scored[forecast.picks].tolist())
        self.expected_gain = forecast.expected_gain

    def _observe_similar(
        self, results: Sequence[PriorResult]
    ) -> tuple[Observations, list[Codes]] | None:
        usable = [(codes, r) for r in results if (codes := self._space.codes_of(r.knobs))]
        if not any(result.time_us for _, result in usable):
            return None
        points = Points.of_rows(list(self._space.points.columns), (codes for codes, _ in usable))
        estimates_us = np.array([result.estimate_us for _, result in usable])
        times_us = np.array([result.time_us or np.nan for _, result in usable])
        return self._observe(points, estimates_us, times_us, estimates_us.min(), _PRIOR_RESULTS)

    def _observe(
        self, points: Points, estimates_us: Floats, times_us: Floats, least_us: float, most: int
    ) -> tuple[Observations, list[Codes]]:
        """The results that the surrogate should see, and the fastest points."""
        kept, columns = _informative(times_us, most), points.columns.values()
        where = self._embed(points.select(kept), estimates_us[kept] / least_us)
        leaders = [tuple(int(c[row]) for c in columns) for row in np.argsort(times_us)[:_LEADERS]]
        return Observations(where, estimates_us[kept], times_us[kept]), leaders

    def _embed(self, points: Points, slowdowns: Floats) -> Embedded:
        """With the best-ranked point as the origin, where the surrogate is surest."""
        where = embed(self._space.knobs, points, slowdowns)
        return Embedded(where.tiles, where.rest - self._origin)


def _informative(times_us: Floats, most: int) -> Column:
    """The fastest and the latest results, so that a long search costs no more for each pick."""
    everything = np.arange(len(times_us))
    if len(times_us) <= most:
        return everything
    return np.union1d(np.argsort(times_us)[: most // 2], everything[-most // 2 :])
