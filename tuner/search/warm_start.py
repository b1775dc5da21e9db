"""Finds the stored results of tasks that are similar to a given one, this run's included."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from candidates.problem import Problem
from candidates.space import Knobs
from tuner.store import Store, TaskFeatures

_NEAREST = 3
_RESULTS = 64  # of each: its fastest


@dataclass(frozen=True)
class PriorResult:
    knobs: Knobs
    estimate_us: float  # the cost model's, in its own space
    time_us: float | None  # None after a failure


# Gives the results of each similar task. They may grow from one call to the next.
WarmStart = Callable[[], Sequence[Sequence[PriorResult]]]


def features_of(problem: Problem) -> TaskFeatures:
    """Within a family, the cost model errs in much the same ways. Stores hold its name."""
    nest = problem.nest
    layout = "".join("k" if nest.is_k_contiguous(operand) else "x" for operand in (0, 1))
    family = f"{problem.kind} {problem.input_bits} {layout}"
    return TaskFeatures(family, nest.volumes)


def similar_results(
    store: Store, dispatch_id: int, features: TaskFeatures
) -> list[Sequence[PriorResult]]:
    """On the same target and model of device."""
    others = store.similar_tasks(dispatch_id)
    nearest = sorted(others, key=lambda other: _distance(features, others[other]))[:_NEAREST]
    return [
        [PriorResult(old.knobs, old.estimate_us, old.time_us) for old in trials if old.estimate_us]
        for trials in (store.fastest_trials(other, _RESULTS) for other in nearest)
    ]


def _distance(ours: TaskFeatures, theirs: TaskFeatures) -> float:
    """In doublings."""
    return sum(abs(math.log2(a / b)) for a, b in zip(ours.volumes, theirs.volumes, strict=True))
