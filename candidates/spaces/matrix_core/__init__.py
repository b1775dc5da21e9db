"""Contractions and convolutions on a GPU's matrix cores."""

import functools
from collections.abc import Sequence

import numpy as np

from candidates.mma import Intrinsic
from candidates.points import Points
from candidates.problem import Problem
from candidates.space import Space
from candidates.spaces.matrix_core.estimate import estimate_us
from candidates.spaces.matrix_core.family import Family
from candidates.spaces.matrix_core.knobs import Pipeline, knobs_for
from candidates.spaces.matrix_core.legality import legal_points
from candidates.spaces.matrix_core.lowering import lower
from candidates.spaces.matrix_core.scheduling import with_scheduling_knobs
from candidates.target import GpuTarget


def matrix_core_space(
    problem: Problem, target: GpuTarget, intrinsics: Sequence[Intrinsic]
) -> Space:
    parts, estimates = [], []
    for pipeline in Pipeline:
        for position, intrinsic in enumerate(intrinsics):
            family = Family(problem, target, pipeline, intrinsic)
            points = legal_points(family).assign(pipeline=pipeline, intrinsic=position)
            points, estimate = with_scheduling_knobs(family, points, estimate_us(family, points))
            parts.append(points)
            estimates.append(estimate)
    return Space(
        knobs_for(target, intrinsics),
        Points.concatenate(parts),
        np.concatenate(estimates),
        functools.partial(lower, problem, target),
    )
