"""Attention on a GPU: by matrix cores, by scalar units for few queries, and by recipes."""

import functools

import numpy as np
from iree.compiler import ir

from candidates.problem import Attention
from candidates.space import Knobs, Space
from candidates.space.points import Points
from candidates.spaces.attention import matrix_core, recipes, scalar
from candidates.spaces.attention.knobs import Pipeline, knobs_for
from candidates.target import GpuTarget

_FAMILIES = {
    Pipeline.VectorDistribute: matrix_core,
    Pipeline.VectorDistributeScalar: scalar,
    Pipeline.Recipe: recipes,
}


def attention_space(problem: Attention, target: GpuTarget, with_recipes: bool) -> Space:
    knobs = knobs_for(target)
    absent = Points.of_rows([each.name for each in knobs], [[each.absent for each in knobs]])
    parts, estimates = [], []
    for pipeline, family in _FAMILIES.items():
        if with_recipes or family is not recipes:
            points, estimate_us = family.points(problem, target)
            parts.append(absent.cross(points.assign(pipeline=pipeline)))
            estimates.append(estimate_us)
    lower = functools.partial(_lower, problem, target)
    return Space(knobs, Points.concatenate(parts), np.concatenate(estimates), lower)


def _lower(problem: Attention, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    return _FAMILIES[Pipeline[str(knobs["pipeline"])]].lower(problem, target, knobs)
