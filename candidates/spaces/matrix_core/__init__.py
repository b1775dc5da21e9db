"""Contractions and convolutions on a GPU's matrix cores."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from candidates.problem import Conv, Problem
from candidates.space import Space
from candidates.space.choices import Convolution
from candidates.space.points import Points
from candidates.spaces.matrix_core.estimate import estimate_us
from candidates.spaces.matrix_core.family import Family
from candidates.spaces.matrix_core.knobs import Pipeline, knobs_for
from candidates.spaces.matrix_core.legality import legal_points
from candidates.spaces.matrix_core.lowering import lower
from candidates.spaces.matrix_core.scheduling import with_scheduling_knobs
from candidates.target import GpuTarget
from candidates.target.mma import Intrinsic


def matrix_core_space(
    problem: Problem, target: GpuTarget, intrinsics: Sequence[Intrinsic]
) -> Space:
    parts, estimates = [], []
    for (pipeline, convolution), (position, intrinsic) in itertools.product(
        _forms(problem), enumerate(intrinsics)
    ):
        family = Family(problem, target, pipeline, intrinsic, convolution)
        points = legal_points(family)
        points = points.assign(pipeline=pipeline, convolution=convolution, intrinsic=position)
        points, estimate = with_scheduling_knobs(family, points, estimate_us(family, points))
        parts.append(points)
        estimates.append(estimate)
    return Space(
        knobs_for(problem, target, intrinsics),
        Points.concatenate(parts),
        np.concatenate(estimates),
        functools.partial(lower, problem, target),
    )


def _forms(problem: Problem) -> list[tuple[Pipeline, Convolution]]:
    """A GEMM is multiplied where it lies, and only TileAndFuse can gather windows."""
    forms = [(pipeline, Convolution.direct) for pipeline in Pipeline]
    if isinstance(problem, Conv) and problem.has_gemm_form:
        forms.insert(0, (Pipeline.TileAndFuse, Convolution.implicit_gemm))
    return forms
