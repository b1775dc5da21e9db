"""Contractions and convolutions on NVIDIA's tensor cores, lowered by recipes."""

import functools

import numpy as np
from iree.compiler import ir

from candidates.choices import Order, SharedLayout
from candidates.problem import Problem
from candidates.recipes.geometry import has_static_walks
from candidates.recipes.lowering import Lowering
from candidates.recipes.recipe import Precision, Recipe, Schedule, Tail
from candidates.space import Knob, Knobs, Space
from candidates.spaces.matrix_core.knobs import Pipeline
from candidates.spaces.recipes.estimate import estimate_us
from candidates.spaces.recipes.family import Family
from candidates.spaces.recipes.legality import legal_points
from candidates.target import GpuTarget, Target

_RECIPE = "Recipe"  # the `pipeline` knob's value, beside IREE's own pipelines
_RECIPE_CODE = len(Pipeline)
_PIPELINE = Knob("pipeline", [*(each.name for each in Pipeline), _RECIPE])

_KNOBS = (
    _PIPELINE,
    *map(Knob, ("tile_m", "tile_n", "tile_k", "subgroups_m", "subgroups_n")),
    Knob("subgroups_k", absent=1),
    Knob("stages", absent=1),
    Knob.among("schedule", Schedule),
    Knob.among("tail", Tail),
    Knob.among("shared_layout", SharedLayout),
    Knob.among("order", Order),
    Knob.among("precision", Precision),
)


def recipe_space(problem: Problem, target: Target, precision: Precision) -> Space | None:
    """None where no recipe fits. f32 needs one of the TF32 precisions, which others ignore."""
    types, nest = problem.types, problem.nest
    if not (isinstance(target, GpuTarget) and target.has_cp_async):
        return None
    operands = ("f16", "bf16") if precision is Precision.native else ("f16", "bf16", "f32")
    if types.lhs != types.rhs or types.lhs not in operands or types.accumulator != "f32":
        return None
    if not problem.reads_whole_buffers or nest.contiguous[2] not in (*nest.m[-1:], *nest.n[-1:]):
        return None
    if not has_static_walks(problem):
        return None
    family = Family(problem, target, precision if types.lhs == "f32" else Precision.native)
    points = legal_points(family)
    if not len(points):
        return None
    estimates = estimate_us(family, points)
    points = points.assign(pipeline=_RECIPE_CODE, precision=family.precision).narrowed()
    return Space(_KNOBS, points, estimates, functools.partial(_lower, problem))


def is_recipe(knobs: Knobs) -> bool:
    return knobs.get("pipeline") == _RECIPE


def best_recipes(space: Space, count: int) -> list[int]:
    """Their ranks, in a space that may hold plain configs too."""
    pipeline = next((knob for knob in space.knobs if _RECIPE in knob.labels), None)
    if pipeline is None:
        return []
    ranks = np.flatnonzero(space.points[pipeline.name] == pipeline.labels.index(_RECIPE))
    return list(map(int, ranks[:count]))


def _lower(problem: Problem, knobs: Knobs) -> ir.Attribute:
    return Lowering.of(problem, Recipe.of(knobs)).config()
