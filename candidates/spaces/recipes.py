"""The points of every family of recipes, as one space."""

import functools

import numpy as np
from iree.compiler import ir

from candidates.allowed import Precision
from candidates.problem import Problem
from candidates.recipes.lowering import FAMILIES, AnyFamily, Lowering
from candidates.space import PIPELINE, Knob, Knobs, Space
from candidates.target import GpuTarget

_PIPELINES = {family.pipeline for family in FAMILIES}


def recipe_space(problem: Problem, target: GpuTarget, precision: Precision) -> Space | None:
    """None where no recipe fits. f32 needs one of the TF32 precisions, which others ignore."""
    spaces = []
    for family in FAMILIES:
        if family.fits(problem) and (found := family.points(problem, target, precision)):
            knobs, (points, estimates) = [Knob(PIPELINE, [family.pipeline]), *family.knobs], found
            lower = functools.partial(_lower, family, problem)
            spaces.append(Space(knobs, points.assign(pipeline=0), estimates, lower))
    return Space.union([*filter(len, spaces)]) if any(spaces) else None


def is_recipe(knobs: Knobs) -> bool:
    return knobs.get(PIPELINE) in _PIPELINES


def best_recipes(space: Space, count: int) -> list[int]:
    """Their ranks, in a space that may hold plain configs too."""
    labels = next((knob.labels for knob in space.knobs if knob.name == PIPELINE), ())
    codes = [code for code, label in enumerate(labels) if label in _PIPELINES]
    return np.flatnonzero(np.isin(space.points[PIPELINE], codes))[:count].tolist() if codes else []


def _lower(family: AnyFamily, problem: Problem, knobs: Knobs) -> ir.Attribute:
    return Lowering.of(problem, family.recipe.of(knobs)).config()
