"""Turns a matrix-core point into IREE's attributes."""

from iree.compiler import ir

from candidates import attributes
from candidates.attributes import Entry, GpuLaunch
from candidates.choices import Order, SharedLayout
from candidates.problem import Conv, Problem, Role
from candidates.space import Knobs
from candidates.spaces.matrix_core.family import INPUT_ROLES, Family
from candidates.spaces.matrix_core.knobs import Pipeline, Promote
from candidates.target import GpuTarget
from candidates.tiling import (
    in_units,
    padding_entry,
    part_sizes,
    per_loop,
    spread_parts,
    spread_tile,
)


def lower(problem: Problem, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    intrinsic = next(each for each in target.intrinsics if each.name == knobs["intrinsic"])
    family = Family(problem, target, Pipeline[str(knobs["pipeline"])], intrinsic)
    nest = family.nest
    workgroup = dict.fromkeys(nest.batch, 1) | _tile(family, knobs, "m") | _tile(family, knobs, "n")
    config: dict[str, Entry] = {
        "mma_kind": intrinsic.attribute(),
        "workgroup": per_loop(nest, workgroup),
        "promote_operands": Promote[str(knobs["promote"])].operands,
    }
    if family.is_tile_and_fuse:
        config |= _tile_and_fuse_entries(family, knobs, workgroup)
    else:
        config |= _vector_distribute_entries(family, knobs)

    waves = knobs.get("waves_per_eu")
    launch = GpuLaunch(
        pipeline=family.pipeline.name,
        threads=int(knobs["subgroups_m"]) * int(knobs["subgroups_n"]) * target.subgroup_size,
        subgroup_size=target.subgroup_size,
        implicit_gemm=isinstance(problem, Conv) and family.is_tile_and_fuse,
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
    for role in INPUT_ROLES:
        subgroup |= part_sizes(_intrinsics(family, knobs, role), int(knobs[f"subgroups_{role}"]))
    entries: dict[str, Entry] = {
        "subgroup": per_loop(nest, subgroup),
        "reduction": per_loop(nest, _intrinsics(family, knobs, "k")),
        **padding_entry(nest, workgroup | reduction),
    }
    if knobs["shared_layout"] == SharedLayout.swizzled.name:
        copy = attributes.swizzled_copy(family.swizzle_row, family.intrinsic.access_width)
        entries["promotion_types"] = [copy, copy]
    if _is_transposed(knobs):
        order = attributes.transposed_order_if_better(family.target.chip.units)
        entries["workgroup_reordering_strategy"] = order
    if not family.target.is_amd:  # mma.sync cannot start from an accumulator in memory
        entries["convert_acc_gemm"] = attributes.flag()
    return entries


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


def _tile(family: Family, knobs: Knobs, role: Role) -> dict[int, int]:
    return spread_tile(family.nest, role, int(knobs[f"tile_{role}"]), family.unit(role))


def _intrinsics(family: Family, knobs: Knobs, role: Role) -> dict[int, int]:
    return in_units(_tile(family, knobs, role), family.unit(role))


def _is_transposed(knobs: Knobs) -> bool:
    return knobs["order"] == Order.transposed.name
