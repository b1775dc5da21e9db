"""An Optuna sampler that proposes only legal points.

Optuna's own samplers draw each knob by itself, and almost no such combination is a legal tiling.
This one picks whole points: the best-ranked at first, then those that a surrogate favours.
"""

from collections import deque
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from candidates.points import Column, Mask
from candidates.space import Space
from tuner.search.surrogate import Surrogate

RANK = "rank"  # the user attribute that holds a trial's position in the space

_LEAST_RESULTS = 6
_BEST_RANKED = 1500
_NEIGHBOURS = 500
_RANDOM = 300
_LEADERS = 3


def knob_distributions(space: Space) -> dict[str, BaseDistribution]:
    return {
        knob.name: CategoricalDistribution(
            [knob.value(code) for code in np.unique(space.points[knob.name])]
        )
        for knob in space.knobs
    }


class SurrogateSampler(BaseSampler):
    def __init__(self, space: Space, batch_size: int, seed: int) -> None:
        self._space = space
        self._batch_size = batch_size
        self._rng = np.random.default_rng(seed)
        self._distributions = knob_distributions(space)
        self._batch: deque[int] = deque()

    def put_first(self, rank: int) -> None:
        self._batch = deque([rank, *(each for each in self._batch if each != rank)])

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not self._batch:
            self._batch.extend(self._plan(study))
        return dict(self._space.knobs_at(self._batch.popleft()))

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        raise ValueError(f"{param_name} is not a knob of this space")

    def _plan(self, study: Study) -> list[int]:
        trials = [trial for trial in study.get_trials(deepcopy=False) if RANK in trial.user_attrs]
        untried = np.ones(len(self._space), dtype=bool)
        untried[[trial.user_attrs[RANK] for trial in trials]] = False
        finished = [trial for trial in trials if trial.state.is_finished()]
        ranks = np.array([trial.user_attrs[RANK] for trial in finished], dtype=np.int64)
        times_us = np.array([trial.value or np.nan for trial in finished])
        if len(finished) < _LEAST_RESULTS or np.isnan(times_us).all():
            return list(np.flatnonzero(untried)[: self._batch_size])

        in_flight = [trial.user_attrs[RANK] for trial in trials if not trial.state.is_finished()]
        pool = self._pool(untried, leaders=ranks[np.argsort(times_us)[:_LEADERS]])
        surrogate = Surrogate(self._space, ranks, times_us)
        return surrogate.choose(pool, np.array(in_flight, dtype=np.int64), self._batch_size)

    def _pool(self, untried: Mask, leaders: Column) -> Column:
        """The points worth scoring: the best-ranked, those near the fastest, and a few others."""
        ranks = np.flatnonzero(untried)
        parts = [ranks[:_BEST_RANKED], self._rng.choice(ranks, _RANDOM)]
        for leader in leaders:
            changes = np.zeros(len(untried), dtype=np.int8)
            for column in self._space.points.columns.values():
                changes += column != column[leader]
            parts += [np.flatnonzero(untried & (changes == n))[:_NEIGHBOURS] for n in (1, 2)]
        return np.unique(np.concatenate(parts))
