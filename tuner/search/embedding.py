"""Places points where the cost model is likely to err alike on those that lie close."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from candidates.space import PIPELINE, Knob
from candidates.space.points import Floats, Points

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
    tiles: Floats  # a row for each point
    rest: Floats

    def __getitem__(self, rows: Sequence[int] | np.ndarray) -> "Embedded":
        return Embedded(self.tiles[rows], self.rest[rows])

    @staticmethod
    def joined(parts: Sequence["Embedded"]) -> "Embedded":
        return Embedded(np.vstack([e.tiles for e in parts]), np.vstack([e.rest for e in parts]))


def embed(knobs: Sequence[Knob], points: Points, handicaps: Floats) -> Embedded:
    """A point's handicap is its estimate over the best in its space."""
    tiles, rest = [np.empty((len(points), 0))], [_ESTIMATE_STEP * np.log2(handicaps)[:, None]]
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
