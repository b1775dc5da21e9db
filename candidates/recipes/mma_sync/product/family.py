"""The family of recipes for GEMMs and convolutions."""

from typing import TypeGuard

import numpy as np
from iree.compiler import ir

from candidates.allowed import Precision
from candidates.problem import INPUT_ROLES, Contraction, Problem
from candidates.recipes.family import Family, Launch
from candidates.recipes.geometry.iterators import ReadOrder, Route, has_static_strides
from candidates.recipes.geometry.product import Input, ProductGeometry
from candidates.recipes.geometry.tiles import row_and_column_roles
from candidates.recipes.mma_sync.product.estimate import estimate_us
from candidates.recipes.mma_sync.product.legality import Variant, legal_points, orderings
from candidates.recipes.mma_sync.product.recipe import (
    Misaligned,
    ProductRecipe,
    route_of,
)
from candidates.recipes.mma_sync.tensor_cores import WARP_SIZE, has_tensor_core
from candidates.space.points import Floats, Points
from candidates.target import GpuTarget

_ACCESSES = {
    ReadOrder.ALONG_K: "ALONG_K: 1",
    ReadOrder.ACROSS_K: "ACROSS_K: 2",
    ReadOrder.GATHERED: "GATHERED: 3",
}


def _fits(problem: Problem) -> TypeGuard[Contraction]:
    nest = problem.nest
    return (
        isinstance(problem, Contraction)
        and bool(nest.m and nest.n)
        and problem.reads_from_buffers
        and nest.contiguous[2] in (nest.m[-1], nest.n[-1])
        and not nest.ends_dynamic(row_and_column_roles(nest)[1])
        and has_static_strides(problem)
    )


def _points(
    problem: Contraction, target: GpuTarget, allowed: Precision
) -> tuple[Points, Floats] | None:
    is_f32 = problem.types.lhs == "f32"
    is_offered = has_tensor_core(target, problem.types) and problem.body.is_plain
    if not is_offered or (is_f32 and allowed is Precision.native):
        return None
    # One for each way with misaligned inputs that makes a difference.
    variants: dict[tuple[Route, ...], Variant] = {}
    for misaligned in Misaligned:
        variant = Variant(problem, target, allowed if is_f32 else Precision.native, misaligned)
        variants.setdefault(tuple(map(variant.route, variant.roles)), variant)
    parts, estimates = [], []
    for variant in variants.values():
        points = legal_points(variant).assign(
            precision=variant.precision, misaligned=variant.misaligned
        )
        varied = orderings(variant, points)
        estimates.append(estimate_us(variant, points, varied))
        rows = points.narrowed().select(varied["row"]).columns
        parts.append(Points(rows | {"tail": varied["tail"], "order": varied["order"]}).narrowed())
    return Points.concatenate(parts), np.concatenate(estimates)


def _geometry(problem: Contraction, recipe: ProductRecipe) -> ProductGeometry:
    routes = {role: route_of(problem, role, recipe.misaligned) for role in INPUT_ROLES}
    return ProductGeometry.of(problem, {"m": recipe.tile_m, "n": recipe.tile_n}, routes)


def _label(recipe: ProductRecipe, geometry: ProductGeometry) -> str:
    tile = f"{recipe.tile_m}x{recipe.tile_n}x{recipe.tile_k}"
    signs = "".join("u8" if source.is_unsigned else "s8" for source in geometry.inputs)
    return f"{tile}_{signs}" if "u" in signs else tile


def _spell_geometry(recipe: ProductRecipe, geometry: ProductGeometry) -> str:
    def spell(source: Input) -> str:
        free, k = (
            f"Walk(sizes={it.sizes}, strides={it.strides})" for it in (source.free, source.k)
        )
        return (
            f"Input(position={source.position}, element_type='{source.element_type}', "
            f"axis_strides={source.axis_strides}, extent={source.extent}, free={free}, k={k}, "
            f"route=Route(access=<Access.{_ACCESSES[source.route.access]}>, "
            f"async_bytes={source.route.copy_bytes}), warps={recipe.warps_along(source)}, "
            f"ragged_axis={source.ragged_axis}, ragged_step={source.ragged_step})"
        )

    return (
        f"Geometry(sum_type='{geometry.accumulator_type}', rows={spell(geometry.rows)}, "
        f"columns={spell(geometry.columns)}, workgroup_tile={geometry.workgroup_tile}, "
        f"result_axes={geometry.result_axes})"
    )


def _emit(name: str, recipe: ProductRecipe, geometry: ProductGeometry) -> ir.Operation:
    # The GPU's dialects are slow to import.
    from candidates.recipes.mma_sync.product.main_loop import build_main_loop

    return build_main_loop(name, geometry, recipe)


MMA_SYNC_PRODUCT = Family(
    name="recipe",
    revision=3,
    pipeline="Recipe",
    knobs=ProductRecipe.space_knobs(subgroups_k=1, stages=1),
    recipe=ProductRecipe,
    fits=_fits,
    points=_points,
    geometry=_geometry,
    launch=lambda recipe: Launch(recipe.threads, WARP_SIZE, recipe.order),
    label=_label,
    spell_geometry=_spell_geometry,
    emit=_emit,
)
