"""Finds the stored searches of shapes that are like a given one, this run's included."""

import math
from collections.abc import Sequence

from candidates.mlir import bit_width
from candidates.problem import Problem
from tuner.search.similar_tasks import Result
from tuner.store import Kin, Store

_NEAREST = 3
_RESULTS = 64  # of each: its fastest


def kin_of(problem: Problem) -> Kin:
    """Within a family, the cost model errs in much the same ways."""
    nest = problem.nest
    layout = "".join("k" if nest.is_k_contiguous(each) else "x" for each in (0, 1))
    family = f"{problem.kind} {bit_width(problem.types.lhs)} {layout}"
    return Kin(family, tuple(nest.volume(role) for role in ("batch", "m", "n", "k")))


def relatives_in(store: Store, dispatch_id: int, kin: Kin) -> list[Sequence[Result]]:
    """On the same target and model of device."""
    others = store.searched_beside(dispatch_id)
    nearest = sorted(others, key=lambda each: _distance(kin, others[each]))[:_NEAREST]
    return [
        [Result(t.knobs, t.estimate_us, t.time_us) for t in trials if t.estimate_us]
        for trials in (store.fastest_trials(each, _RESULTS) for each in nearest)
    ]


def _distance(ours: Kin, theirs: Kin) -> float:
    """In doublings."""
    return sum(abs(math.log2(a / b)) for a, b in zip(ours.volumes, theirs.volumes, strict=True))
