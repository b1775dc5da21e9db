"""A search space: the legal points for one problem on one target, most promising first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.points import Column, Floats, Points

Knobs = Mapping[str, int | str]


@dataclass(frozen=True)
class Knob:
    """A number or, where it has labels, a choice whose column holds the label's position."""

    name: str
    labels: Sequence[str] = ()
    absent: int = 0  # the code of a point, or a stored trial, that does not have this knob

    @staticmethod
    def among(name: str, options: type[IntEnum]) -> "Knob":
        return Knob(name, [option.name for option in options])

    def value(self, code: int) -> int | str:
        return self.labels[code] if self.labels else int(code)


@dataclass(frozen=True)
class Candidate:
    rank: int
    knobs: Knobs
    config: str  # an `#iree_codegen.compilation_info`, as MLIR prints it


class Space:
    def __init__(
        self,
        knobs: Sequence[Knob],
        points: Points,
        estimate_us: Floats,
        lower: Callable[[Knobs], ir.Attribute],
    ) -> None:
        order, self.estimate_us = _ranked(estimate_us)
        self.knobs = tuple(knobs)
        self.points = Points({knob.name: points[knob.name] for knob in knobs}).select(order)
        self._lower = lower

    def joined(self, other: "Space", is_other: Callable[[Knobs], bool]) -> "Space":
        """Where both have a knob, the other's labels must begin with ours."""
        knobs = {knob.name: knob for knob in (*self.knobs, *other.knobs)}
        absent = Points.of_rows(list(knobs), [[knob.absent for knob in knobs.values()]]).narrowed()
        parts = [absent.cross(each.points.narrowed()) for each in (self, other)]
        ours, theirs = self._lower, other._lower
        return Space(
            list(knobs.values()),
            Points.concatenate(parts),
            np.concatenate([self.estimate_us, other.estimate_us]),
            lambda point: (theirs if is_other(point) else ours)(point),
        )

    def __len__(self) -> int:
        return len(self.points)

    def knobs_at(self, rank: int) -> Knobs:
        return {knob.name: knob.value(self.points[knob.name][rank]) for knob in self.knobs}

    @mlir.context()
    def candidate(self, rank: int) -> Candidate:
        knobs = self.knobs_at(rank)
        return Candidate(rank, knobs, str(self._lower(knobs)))

    def rank_of(self, knobs: Knobs) -> int | None:
        """The position of the point with these knobs, or None if the space does not hold it."""
        if not knobs.keys() <= self.points.columns.keys():
            return None
        ranks = np.arange(len(self))
        for knob in self.knobs:
            value = knobs.get(knob.name, knob.value(knob.absent))
            if knob.labels and value not in knob.labels:
                return None
            code = knob.labels.index(value) if knob.labels else value
            ranks = ranks[self.points[knob.name][ranks] == code]
        return int(ranks[0]) if len(ranks) else None


def _ranked(estimates: Floats) -> tuple[Column, Floats]:
    """A stable argsort at f32 precision, and the sorted values. NumPy's own is five times slower.

    Positive floats order as their bits do, so each value and its position make one integer key.
    """
    bits = estimates.astype(np.float32).view(np.int32).astype(np.int64)
    keys = np.sort(bits << 32 | np.arange(len(bits)))
    return keys & 0xFFFFFFFF, (keys >> 32).astype(np.int32).view(np.float32).astype(np.float64)
