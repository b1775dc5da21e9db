"""Contractions and convolutions on a GPU's matrix cores, by IREE's own pipelines."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from iree.compiler import ir

from candidates.mlir import attributes
from candidates.mlir.attributes import Entry, GpuLaunch
from candidates.problem import INPUT_ROLES, Conv, Problem, Role
from candidates.space import Convolution, Knobs, Order, SharedLayout, Space
from candidates.space.points import Points
from candidates.space.tiling import (
    in_units,
    padding_entry,
    part_sizes,
    per_loop,
    spread_parts,
    spread_tile,
)
from candidates.spaces.matrix_core.estimate import estimate_us
from candidates.spaces.matrix_core.family import Family
from candidates.spaces.matrix_core.knobs import Loads, Pipeline, Promote, has_groups, knobs_for
from candidates.spaces.matrix_core.legality import legal_points
from candidates.spaces.matrix_core.scheduling import with_scheduling_knobs
from candidates.target import GpuTarget, Intrinsic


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


def lower(problem: Problem, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    intrinsic = next(each for each in target.intrinsics if each.name == knobs["intrinsic"])
    convolution = Convolution[str(knobs.get("convolution", Convolution.direct.name))]
    family = Family(problem, target, Pipeline[str(knobs["pipeline"])], intrinsic, convolution)
    nest = family.nest
    workgroup = _groups(family, knobs) | _tile(family, knobs, "m") | _tile(family, knobs, "n")
    config: dict[str, Entry] = {
        "mma_kind": intrinsic.attribute(),
        "workgroup": per_loop(nest, workgroup),
        "promote_operands": Promote[str(knobs["promote"])].operands,
    }
    if family.is_tile_and_fuse:
        config |= _tile_and_fuse_entries(family, knobs, workgroup)
    else:
        config |= _vector_distribute_entries(family, knobs)

    subgroups = math.prod(int(knobs.get(f"subgroups_{letter}", 1)) for letter in "gmn")
    waves = knobs.get("waves_per_eu")
    launch = GpuLaunch(
        pipeline=family.pipeline.name,
        threads=subgroups * target.subgroup_size,
        subgroup_size=target.subgroup_size,
        implicit_gemm=family.is_implicit_gemm,
        pad_shared_memory=knobs["shared_layout"] == SharedLayout.padded.name,
        prefetch_stages=int(knobs["prefetch"]) if target.is_amd else None,
        transpose_workgroups=_is_transposed(knobs) and not family.is_tile_and_fuse,
        function_attributes={"amdgpu-waves-per-eu": str(waves)} if waves else {},
    )
    return attributes.gpu_compilation_info(config, launch)


def _tile_and_fuse_entries(
    family: Family, knobs: Knobs, workgroup: dict[int, int]
) -> dict[str, Entry]:
    """This pipeline counts its subgroup and reduction tiles in intrinsics."""
    nest, reduction = family.nest, _tile(family, knobs, "k")
    subgroup: dict[int, int] = {}
    if has_groups(family.problem):
        subgroup |= part_sizes(_groups(family, knobs), int(knobs["subgroups_g"]))
    for role in INPUT_ROLES:
        subgroup |= part_sizes(_intrinsics(family, knobs, role), int(knobs[f"subgroups_{role}"]))
    entries: dict[str, Entry] = {
        "subgroup": per_loop(nest, subgroup),
        "reduction": per_loop(nest, _intrinsics(family, knobs, "k")),
        **_padding(family, workgroup | reduction),
        **_promotion_types(family, knobs),
    }
    if _is_transposed(knobs):
        order = attributes.transposed_order_if_better(family.target.chip.units)
        entries["workgroup_reordering_strategy"] = order
    if not family.target.is_amd:  # mma.sync cannot start from an accumulator in memory
        entries["convert_acc_gemm"] = attributes.flag()
    return entries


def _padding(family: Family, tile: dict[int, int]) -> dict[str, list[int]]:
    """A direct convolution is padded as a whole, before its taps are taken one by one."""
    entry = padding_entry(family.nest, tile)
    if entry and isinstance(family.problem, Conv) and family.is_direct_convolution:
        return {"padding_conv": per_loop(family.nest, tile | dict.fromkeys(family.problem.taps, 0))}
    return entry


def _promotion_types(family: Family, knobs: Knobs) -> dict[str, Entry]:
    loads, plain = Loads[str(knobs.get("loads", Loads.plain.name))], attributes.plain_copy()
    copy = attributes.direct_to_lds_copy() if loads is Loads.direct_to_lds else plain
    if knobs["shared_layout"] == SharedLayout.swizzled.name:
        copy = attributes.swizzled_copy(copy, family.swizzle_row, family.intrinsic.access_width)
    copies = [copy, copy]
    if loads is Loads.cache_swizzled:
        for operand in family.cache_swizzled_inputs:
            copies[operand] = attributes.cache_swizzled_copy()
    return {} if copies == [plain, plain] else {"promotion_types": copies}


def _vector_distribute_entries(family: Family, knobs: Knobs) -> dict[str, Entry]:
    """This pipeline counts its reduction tile in elements, and names subgroup counts."""
    nest = family.nest
    counts: dict[int, int] = {}
    for role in INPUT_ROLES:
        counts |= spread_parts(_intrinsics(family, knobs, role), int(knobs[f"subgroups_{role}"]))
    return {
        "reduction": per_loop(nest, _tile(family, knobs, "k")),
        "subgroup_basis": [per_loop(nest, counts, default=1), list(range(len(nest.sizes)))],
    }


def _groups(family: Family, knobs: Knobs) -> dict[int, int]:
    return spread_tile(family.nest, "batch", int(knobs.get("tile_g", 1)))


def _tile(family: Family, knobs: Knobs, role: Role) -> dict[int, int]:
    return spread_tile(family.nest, role, int(knobs[f"tile_{role}"]), family.unit(role))


def _intrinsics(family: Family, knobs: Knobs, role: Role) -> dict[int, int]:
    return in_units(_tile(family, knobs, role), family.unit(role))


def _is_transposed(knobs: Knobs) -> bool:
    return knobs["order"] == Order.transposed.name
