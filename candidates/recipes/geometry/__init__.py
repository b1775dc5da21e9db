"""How a workgroup's tile lies in memory, in the sizes that a kernel and its space must agree on."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from candidates.problem import Problem
from candidates.space.points import Column

# A size serves a whole table of points as well as one recipe.
Size = TypeVar("Size", int, Column)

CHUNK_BYTES = 16  # the most that one thread copies at a time
ACCUMULATOR_BYTES = 4


class Geometry(Protocol):
    """All that a main loop depends on, beside its recipe. The epilogue needs only this of it."""

    @property
    def workgroup_tile(self) -> tuple[int, ...]:
        """For each loop. It is 0 along those that are summed."""

    @property
    def result_tile(self) -> tuple[int, ...]: ...

    @property
    def has_ragged_rows(self) -> bool:
        """Whether the result's rows may end within a tile."""


def share_geometry(problems: Sequence[Problem]) -> bool:
    """Whether one recipe can serve them all. It has their inputs' strides built in."""
    first = problems[0].tensors
    return all(problem.reads_from_buffers and problem.tensors == first for problem in problems)


def padded_pitch(chunks: Size) -> Size:
    """Rows of an odd number of chunks all start in different banks."""
    return chunks | 1


def result_pitch(columns: Size) -> Size:
    """Half a warp stores eight elements in each of four rows, and these must not share banks."""
    return columns | 8
