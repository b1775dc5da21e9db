"""Contractions and convolutions on a GPU's matrix cores, by IREE's own pipelines."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from iree.compiler import ir

from candidates.mlir import attributes
from candidates.mlir.attributes import Entry
from candidates.problem import INPUT_ROLES, Conv, Problem, Role
from candidates.space import ConvForm, Knobs, Order, SharedLayout, Space
from candidates.space.points import Points
from candidates.space.tiling import (
    basis,
    in_units,
    padding_entry,
    part_sizes,
    per_loop,
    spread_parts,
    spread_tile,
)
from candidates.spaces.matrix_core.estimate import estimate_us
from candidates.spaces.matrix_core.form import Form, Loads, Pipeline, Promote, has_groups, knobs_for
from candidates.spaces.matrix_core.legality import legal_points, with_scheduling_knobs
from candidates.target import GpuTarget, Intrinsic


def matrix_core_space(
    problem: Problem, target: GpuTarget, intrinsics: Sequence[Intrinsic]
) -> Space:
    parts, estimates = [], []
    for (pipeline, convolution), (position, intrinsic) in itertools.product(
        _pipelines(problem), enumerate(intrinsics)
    ):
        form = Form(problem, target, pipeline, intrinsic, convolution)
        points = legal_points(form)
        points = points.assign(pipeline=pipeline, convolution=convolution, intrinsic=position)
        points, estimate = with_scheduling_knobs(form, points, estimate_us(form, points))
        parts.append(points)
        estimates.append(estimate)
    return Space(
        knobs_for(problem, target, intrinsics),
        Points.concatenate(parts),
        np.concatenate(estimates),
        functools.partial(lower, problem, target),
    )


def _pipelines(problem: Problem) -> list[tuple[Pipeline, ConvForm]]:
    """A GEMM is multiplied where it lies, and only TileAndFuse can gather windows."""
    found = [(pipeline, ConvForm.direct) for pipeline in Pipeline]
    if isinstance(problem, Conv) and problem.implicit_gemm:
        found.insert(0, (Pipeline.TileAndFuse, ConvForm.implicit_gemm))
    return found


def lower(problem: Problem, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    intrinsic = target.intrinsic(knobs["intrinsic"])
    convolution = ConvForm[str(knobs.get("convolution", ConvForm.direct.name))]
    form = Form(problem, target, Pipeline[str(knobs["pipeline"])], intrinsic, convolution)
    nest = form.nest
    workgroup = _groups(form, knobs) | _tile(form, knobs, "m") | _tile(form, knobs, "n")
    config: dict[str, Entry] = {
        "mma_kind": intrinsic.attribute(),
        "workgroup": per_loop(nest, workgroup),
        "promote_operands": Promote[str(knobs["promote"])].operands,
    }
    if form.is_tile_and_fuse:
        config |= _tile_and_fuse_entries(form, knobs, workgroup)
    else:
        config |= _vector_distribute_entries(form, knobs)

    subgroups = math.prod(int(knobs.get(f"subgroups_{letter}", 1)) for letter in "gmn")
    return attributes.gpu_compilation_info(
        form.pipeline.name,
        config,
        subgroups * target.subgroup_size,
        target.subgroup_size,
        implicit_gemm=form.is_implicit_gemm,
        pad_shared_memory=knobs["shared_layout"] == SharedLayout.padded.name,
        prefetch_stages=int(knobs["prefetch"]) if target.is_amd else None,
        transpose_workgroups=_is_transposed(knobs) and not form.is_tile_and_fuse,
        waves_per_eu=knobs.get("waves_per_eu"),
    )


def _tile_and_fuse_entries(form: Form, knobs: Knobs, workgroup: dict[int, int]) -> dict[str, Entry]:
    """This pipeline counts its subgroup and reduction tiles in intrinsics."""
    nest, reduction = form.nest, _tile(form, knobs, "k")
    subgroup: dict[int, int] = {}
    if has_groups(form.problem):
        subgroup |= part_sizes(_groups(form, knobs), int(knobs["subgroups_g"]))
    for role in INPUT_ROLES:
        subgroup |= part_sizes(_intrinsics(form, knobs, role), int(knobs[f"subgroups_{role}"]))
    entries: dict[str, Entry] = {
        "subgroup": per_loop(nest, subgroup),
        "reduction": per_loop(nest, _intrinsics(form, knobs, "k")),
        **_padding(form, workgroup | reduction),
        **_promotion_types(form, knobs),
    }
    if _is_transposed(knobs):
        order = attributes.parsed("iree_gpu.conditional_transpose", 1, form.target.chip.units)
        entries["workgroup_reordering_strategy"] = order
    if not form.target.is_amd:  # mma.sync cannot start from an accumulator in memory
        entries["convert_acc_gemm"] = attributes.flag()
    return entries


def _padding(form: Form, tile: dict[int, int]) -> dict[str, list[int]]:
    """A direct convolution is padded as a whole, before its taps are taken one by one."""
    entry = padding_entry(form.nest, tile)
    if entry and isinstance(form.problem, Conv) and form.is_direct_convolution:
        return {"padding_conv": per_loop(form.nest, tile | dict.fromkeys(form.problem.taps, 0))}
    return entry


def _promotion_types(form: Form, knobs: Knobs) -> dict[str, Entry]:
    loads, plain = Loads[str(knobs.get("loads", Loads.plain.name))], attributes.plain_copy()
    copy = (
        attributes.parsed("iree_gpu.use_global_load_dma") if loads is Loads.direct_to_lds else plain
    )
    if knobs["shared_layout"] == SharedLayout.swizzled.name:
        widths = form.swizzle_row, form.intrinsic.access_width
        swizzle = f"swizzle = {attributes.parsed('iree_codegen.xor_shuffle', *widths)}"
        copy = attributes.parsed("iree_gpu.swizzle_operand", f"copy_config = {copy}", swizzle)
    copies = [copy, copy]
    if loads is Loads.cache_swizzled:
        for operand in form.cache_swizzled_inputs:
            copies[operand] = attributes.parsed("iree_gpu.promote_with_cache_swizzle", plain)
    return {} if copies == [plain, plain] else {"promotion_types": copies}


def _vector_distribute_entries(form: Form, knobs: Knobs) -> dict[str, Entry]:
    """This pipeline counts its reduction tile in elements, and names subgroup counts."""
    nest = form.nest
    counts: dict[int, int] = {}
    for role in INPUT_ROLES:
        counts |= spread_parts(_intrinsics(form, knobs, role), int(knobs[f"subgroups_{role}"]))
    return {
        "reduction": per_loop(nest, _tile(form, knobs, "k")),
        "subgroup_basis": basis(nest, counts),
    }


def _groups(form: Form, knobs: Knobs) -> dict[int, int]:
    return spread_tile(form.nest, "batch", int(knobs.get("tile_g", 1)))


def _tile(form: Form, knobs: Knobs, role: Role) -> dict[int, int]:
    return spread_tile(form.nest, role, int(knobs[f"tile_{role}"]), form.unit(role))


def _intrinsics(form: Form, knobs: Knobs, role: Role) -> dict[int, int]:
    return in_units(_tile(form, knobs, role), form.unit(role))


def _is_transposed(knobs: Knobs) -> bool:
    return knobs["order"] == Order.transposed.name
