"""Whether a split may pay, and into how many parts."""

import math

from candidates.problem import Conv, Gemm, Problem
from candidates.target import GpuTarget, Target

_TILE = 128  # along m and n. Smaller tiles fill a chip too, but load each input more often
_WORKGROUPS_PER_UNIT = 2
_SHORTEST_K = 4096  # below it, a second launch costs more than the first can gain
_SHORTEST_PART = 512  # a shorter one moves more partial sums than inputs
_FEWEST_WORTH_TRYING = 4
_CHOICES = 3
_SPACING = 1.7  # between two choices


def can_split(problem: Problem) -> bool:
    return isinstance(problem, Gemm | Conv) and not problem.nest.dynamic


def may_pay(problem: Problem, target: Target) -> bool:
    """Where the result's tiles leave most of a GPU idle, and K is long."""
    return (
        can_split(problem)
        and problem.nest.volume("k") >= _SHORTEST_K
        and _most_parts(problem, target) >= _FEWEST_WORTH_TRYING
    )


def part_counts(problem: Problem, target: Target, size: int) -> list[int]:
    """A few divisors of the size of the loop to split, from the largest that is of use."""
    counts: list[int] = []
    for count in range(max(_most_parts(problem, target), _FEWEST_WORTH_TRYING), 1, -1):
        is_apart = not counts or count * _SPACING <= counts[-1]
        if size % count == 0 and is_apart and _keeps_alignment(problem.nest.volume("k"), count):
            counts.append(count)
    return counts[:_CHOICES]


def _most_parts(problem: Problem, target: Target) -> int:
    if not isinstance(target, GpuTarget):
        return 1
    nest = problem.nest
    rows, columns = (math.ceil(size / _TILE) for size in (nest.volume("m"), nest.volume("n")))
    tiles = nest.volume("batch") * rows * columns
    filling = _WORKGROUPS_PER_UNIT * target.chip.units // tiles
    return min(filling, nest.volume("k") // _SHORTEST_PART)


def _keeps_alignment(k: int, count: int) -> bool:
    """A part must not lose the tensor cores' steps along K, where the whole has them."""
    return k // count % math.gcd(k, 16) == 0
