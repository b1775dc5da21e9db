"""A search space: the legal points for one problem on one target, most promising first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.space.points import Column, Floats, Points

Knobs = Mapping[str, int | str]

PIPELINE = "pipeline"


class SharedLayout(IntEnum):
    """How shared memory avoids bank conflicts."""

    padded = 0
    plain = 1
    swizzled = 2


class ConvForm(IntEnum):
    """Whether windows are gathered into the rows of a matrix, or multiplied where they lie."""

    implicit_gemm = 0
    direct = 1


class Order(IntEnum):
    """The order in which workgroups take the result's tiles."""

    default = 0
    transposed = 1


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

    def with_labels_of(self, other: "Knob") -> "Knob":
        return replace(self, labels=list(dict.fromkeys([*self.labels, *other.labels])))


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

    @staticmethod
    def union(spaces: Sequence["Space"]) -> "Space":
        """One ranking of spaces that the values of their `pipeline` knobs tell apart."""
        if len(spaces) == 1:
            return spaces[0]
        knobs: dict[str, Knob] = {}
        for knob in (knob for space in spaces for knob in space.knobs):
            knobs[knob.name] = knobs.get(knob.name, knob).with_labels_of(knob)
        lowerings = {name: space._lower for space in spaces for name in space.values_of(PIPELINE)}
        return Space(
            list(knobs.values()),
            Points.concatenate([space._points_under(knobs) for space in spaces]),
            np.concatenate([space.estimate_us for space in spaces]),
            lambda point: lowerings[point[PIPELINE]](point),
        )

    def _points_under(self, knobs: Mapping[str, Knob]) -> Points:
        """The same points, in the codes of knobs that include ours."""
        columns = {name: np.full(len(self), knob.absent, np.int16) for name, knob in knobs.items()}
        for knob in self.knobs:
            codes = np.array([*map(knobs[knob.name].labels.index, knob.labels)])
            column = self.points[knob.name]
            columns[knob.name][:] = codes[column] if knob.labels else column
        return Points(columns)

    def subset(self, ranks: Column) -> "Space":
        return Space(self.knobs, self.points.select(ranks), self.estimate_us[ranks], self._lower)

    def values_of(self, name: str) -> list[int | str]:
        """Those that some point has."""
        knob = next(knob for knob in self.knobs if knob.name == name)
        return list(map(knob.value, np.flatnonzero(np.bincount(self.points[name])).tolist()))

    def __len__(self) -> int:
        return len(self.points)

    def knobs_at(self, rank: int) -> Knobs:
        return {knob.name: knob.value(self.points[knob.name][rank]) for knob in self.knobs}

    @mlir.context()
    def candidate(self, rank: int) -> Candidate:
        knobs = self.knobs_at(rank)
        return Candidate(rank, knobs, str(self._lower(knobs)))

    def codes_of(self, knobs: Knobs) -> tuple[int, ...] | None:
        """As a row of `points`. None if they name a choice that this space does not know."""
        codes = []
        for knob in self.knobs:
            value = knobs.get(knob.name, knob.value(knob.absent))
            if not (value in knob.labels if knob.labels else isinstance(value, int)):
                return None
            codes.append(knob.labels.index(value) if knob.labels else int(value))
        return tuple(codes)

    def rank_of(self, knobs: Knobs) -> int | None:
        """The position of the point with these knobs, or None if the space does not hold it."""
        if not (knobs.keys() <= self.points.columns.keys() and (codes := self.codes_of(knobs))):
            return None
        matches = np.ones(len(self), dtype=bool)
        for column, code in zip(self.points.columns.values(), codes, strict=True):
            matches &= column == code
        return int(matches.argmax()) if matches.any() else None


def _ranked(estimates: Floats) -> tuple[Column, Floats]:
    """A stable argsort at f32 precision, and the sorted values. NumPy's own is five times slower.

    Positive floats order as their bits do, so each value and its position make one integer key.
    """
    bits = estimates.astype(np.float32).view(np.int32).astype(np.int64)
    keys = np.sort(bits << 32 | np.arange(len(bits)))
    return keys & 0xFFFFFFFF, (keys >> 32).astype(np.int32).view(np.float32).astype(np.float64)
