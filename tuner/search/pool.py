"""Chooses the few thousand points of a space that are worth scoring."""

import functools
from collections.abc import Iterable

import numpy as np

from candidates.space import Space
from candidates.space.points import Column, Mask
from tuner.search.surrogate import TILE_KNOBS

_BEST_RANKED = 1000
_TILINGS = 500
_TILINGS_AMONG = 100_000  # best-ranked points
_NEIGHBOURS = 250
_RANDOM = 100
_REMEMBERED_LEADERS = 16

Codes = tuple[int, ...]  # a point, by the code of each of a space's knobs


class Pool:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._rng = space, np.random.default_rng(seed)
        self._near = functools.lru_cache(_REMEMBERED_LEADERS)(self._find_near)
        # The head of a ranking is a few tilings in many variants, so each other sends its best.
        tilings = np.zeros(min(len(space), _TILINGS_AMONG), np.int64)
        for name in space.points.columns.keys() & TILE_KNOBS:
            tilings = tilings * 32_771 + space.points[name][:_TILINGS_AMONG]
        self._tilings = np.sort(np.unique(tilings, return_index=True)[1])[:_TILINGS]

    def draw(self, is_untried: Mask, leaders: Iterable[Codes]) -> Column:
        """Ranks: the best, the best of each tiling, those near a leader, and a few at random."""
        reach = _BEST_RANKED + len(is_untried) - np.count_nonzero(is_untried)
        parts = [
            np.flatnonzero(is_untried[:reach]),
            self._tilings,
            self._rng.integers(len(is_untried), size=_RANDOM),
            *map(self._near, leaders),
        ]
        ranks = np.unique(np.concatenate(parts))
        return np.asarray(ranks[is_untried[ranks]])

    def _find_near(self, leader: Codes) -> Column:
        """It may be a point of another space, which this one lacks."""
        changes = np.zeros(len(self._space), np.int8)
        for column, code in zip(self._space.points.columns.values(), leader, strict=True):
            changes += column != code
        least = int(changes.min())
        return np.concatenate(
            [np.flatnonzero(changes == least + n)[:_NEIGHBOURS] for n in range(3)]
        )
