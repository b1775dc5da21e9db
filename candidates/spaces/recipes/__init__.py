"""Contractions and convolutions on NVIDIA's tensor cores, lowered by recipes."""

import functools
from collections.abc import Iterable

import numpy as np
from iree.compiler import ir

from candidates.allowed import Precision
from candidates.problem import Contraction, ElementTypes, Problem
from candidates.recipes.lowering import Lowering
from candidates.recipes.recipe import Cache, Misaligned, Recipe, Schedule, Tail
from candidates.recipes.tiles import row_and_column_roles
from candidates.recipes.walks import Route, has_static_walks
from candidates.space import PIPELINE, Knob, Knobs, Order, SharedLayout, Space
from candidates.space.points import Points
from candidates.spaces.recipes.estimate import estimate_us
from candidates.spaces.recipes.family import Family
from candidates.spaces.recipes.legality import legal_points, variants
from candidates.target import GpuTarget, Target

_RECIPE = "Recipe"  # the `pipeline` knob's value, beside IREE's own pipelines

_KNOBS = (
    Knob(PIPELINE, [_RECIPE]),
    *map(Knob, ("tile_m", "tile_n", "tile_k", "subgroups_m", "subgroups_n")),
    Knob("subgroups_k", absent=1),
    Knob("stages", absent=1),
    Knob.among("schedule", Schedule),
    Knob.among("tail", Tail),
    Knob.among("shared_layout", SharedLayout),
    Knob.among("order", Order),
    Knob.among("precision", Precision),
    Knob.among("misaligned", Misaligned),
    Knob.among("cache", Cache),
)
_FP8 = {"f8E4M3FN", "f8E5M2"}


def recipe_space(problem: Problem, target: Target, precision: Precision) -> Space | None:
    """None where no recipe fits. f32 needs one of the TF32 precisions, which others ignore."""
    if not (isinstance(target, GpuTarget) and _takes_types(problem.types, target, precision)):
        return None
    if not (
        isinstance(problem, Contraction) and problem.body.is_plain and _has_fixed_geometry(problem)
    ):
        return None
    own = precision if problem.types.lhs == "f32" else Precision.native
    parts, estimates = [], []
    for family in _families(problem, target, own):
        points = legal_points(family)
        varied = variants(family, points)
        estimates.append(estimate_us(family, points, varied))
        fixed = {PIPELINE: 0, "precision": own, "misaligned": family.misaligned}
        rows = points.assign(**fixed).narrowed().select(varied["row"])
        parts.append(
            Points(rows.columns | {"tail": varied["tail"], "order": varied["order"]}).narrowed()
        )
    points, lower = Points.concatenate(parts), functools.partial(_lower, problem)
    return Space(_KNOBS, points, np.concatenate(estimates), lower) if len(points) else None


def _takes_types(types: ElementTypes, target: GpuTarget, precision: Precision) -> bool:
    always = [("f16", "f32"), ("bf16", "f32"), ("i8", "i32")]
    allowed = always + [("f32", "f32")] * (precision is not Precision.native)
    is_listed = types.lhs == types.rhs and (types.lhs, types.accumulator) in allowed
    has_fp8 = any(each.types.lhs in _FP8 for each in target.intrinsics)
    is_fp8 = has_fp8 and {types.lhs, types.rhs} <= _FP8 and types.accumulator == "f32"
    return target.has_cp_async and (is_listed or is_fp8)


def _has_fixed_geometry(problem: Problem) -> bool:
    nest = problem.nest
    return (
        bool(nest.m and nest.n)
        and problem.reads_from_buffers
        and nest.contiguous[2] in (nest.m[-1], nest.n[-1])
        and not nest.ends_dynamic(row_and_column_roles(nest)[1])
        and has_static_walks(problem)
    )


def _families(problem: Problem, target: GpuTarget, precision: Precision) -> Iterable[Family]:
    """One for each way with misaligned inputs that makes a difference."""
    distinct: dict[tuple[Route, ...], Family] = {}
    for misaligned in Misaligned:
        family = Family(problem, target, precision, misaligned)
        distinct.setdefault(tuple(map(family.route, family.roles)), family)
    return distinct.values()


def is_recipe(knobs: Knobs) -> bool:
    return knobs.get(PIPELINE) == _RECIPE


def best_recipes(space: Space, count: int) -> list[int]:
    """Their ranks, in a space that may hold plain configs too."""
    pipeline = next((knob for knob in space.knobs if _RECIPE in knob.labels), None)
    if pipeline is None:
        return []
    ranks = np.flatnonzero(space.points[pipeline.name] == pipeline.labels.index(_RECIPE))
    return list(map(int, ranks[:count]))


def _lower(problem: Problem, knobs: Knobs) -> ir.Attribute:
    return Lowering.of(problem, Recipe.of(knobs)).config()
