"""Attention by IREE's `VectorDistribute`, with an intrinsic for each of its two products."""

import itertools

import numpy as np
from iree.compiler import ir

from candidates.mlir import attributes, bit_width
from candidates.problem import Attention, ElementTypes, Role
from candidates.space import Knobs, SharedLayout
from candidates.space.points import Floats, Points
from candidates.space.tiling import per_loop, split_points, tile_sizes
from candidates.spaces.attention.decomposition import basis, compilation_info, product_loops
from candidates.spaces.attention.estimate import Demand, time_us
from candidates.target import GpuTarget, Intrinsic

_MAX_TILE = 256
_MAX_SUBGROUPS = 8
_PADDING_BYTES = 8
_MATRIX_SHARE = 0.2
_NAMES = (
    "intrinsic_qk",
    "intrinsic_pv",
    "tile_m",
    "subgroups_m",
    "subgroups_k",
    "tile_n",
    "tile_k",
)


def points(problem: Attention, target: GpuTarget) -> tuple[Points, Floats]:
    found = Points.concatenate(
        [
            Points.of_rows(_NAMES, []),
            *(_tilings(problem, target, *each) for each in _pairs(problem, target)),
        ]
    )
    waves = {"waves_per_eu": (0, 2)} if target.is_amd else {}
    found = found.vary(shared_layout=(SharedLayout.padded, SharedLayout.plain), **waves)
    demand, chip = _demand(problem, target, found), target.chip
    limit = np.minimum(chip.registers_per_thread, chip.register_file // demand.threads)
    fits = (demand.registers <= 1.25 * limit) & _copies_divide(problem, found, demand)
    fits &= demand.shared_memory_bytes <= target.max_shared_memory_bytes
    prior = np.where(found["shared_layout"] == SharedLayout.plain, 1.5, 1)
    return found.select(fits), (prior * time_us(problem, chip, found, demand))[fits]


def lower(problem: Attention, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest, by_name = problem.nest, {each.name: each for each in target.intrinsics}
    qk, pv = by_name[str(knobs["intrinsic_qk"])], by_name[str(knobs["intrinsic_pv"])]
    # Transposed, the first product's result is the second's operand with no trip through memory.
    column_major = qk.result_layout == pv.rhs_layout

    def tile(role: Role) -> dict[int, int]:
        return dict.fromkeys(nest.loops(role), 1) | {
            nest.loops(role)[-1]: int(knobs[f"tile_{role}"])
        }

    def promoting(*operands: int) -> dict[str, attributes.Entry]:
        copies = [attributes.plain_copy()] * len(operands)
        return {"promote_operands": operands, "promotion_types": copies}

    counts = {nest.m[-1]: int(knobs["subgroups_m"])}
    products = [
        {
            "mma_kind": intrinsic.attribute(column_major),
            "subgroup_basis": basis(problem, counts, loops),
            **promoting(*promoted),
        }
        for intrinsic, loops, promoted in zip(
            (qk, pv), product_loops(problem), ((0, 1), (1,)), strict=True
        )
    ]
    config = {
        "workgroup": per_loop(nest, dict.fromkeys(nest.batch, 1) | tile("m") | tile("n")),
        "reduction": per_loop(nest, tile("k")),
        **promoting(0, 1, 2),
    }
    return compilation_info(target, knobs, config, products)


def _pairs(problem: Attention, target: GpuTarget) -> list[tuple[Intrinsic, Intrinsic]]:
    """This pipeline cannot pad, so the loops that intrinsics run along must be static."""
    nest, types = problem.nest, problem.types
    if not nest.m or nest.ends_dynamic("m") or nest.ends_dynamic("k"):
        return []

    def taking(element: str) -> list[Intrinsic]:
        wanted = ElementTypes(element, element, "f32")
        return [
            each for each in target.intrinsics if each.types == wanted and not each.shares_lanes
        ]

    return [
        (qk, pv)
        for qk, pv in itertools.product(taking(types.lhs), taking(types.rhs))
        if qk.result_layout == pv.result_layout and nest.sizes[problem.head[-1]] % qk.k == 0
    ]


def _tilings(problem: Attention, target: GpuTarget, qk: Intrinsic, pv: Intrinsic) -> Points:
    def tiles(role: Role, unit: int) -> list[int]:
        return tile_sizes(problem.nest.extents(role)[-1:], unit, _MAX_TILE)

    rows = split_points("m", tiles("m", qk.m), qk.m, _MAX_SUBGROUPS, "subgroups")
    return rows.vary(tile_n=tiles("n", pv.n), tile_k=tiles("k", max(qk.n, pv.k))).assign(
        subgroups_k=1,
        intrinsic_qk=target.intrinsics.index(qk),
        intrinsic_pv=target.intrinsics.index(pv),
    )


def _demand(problem: Attention, target: GpuTarget, found: Points) -> Demand:
    nest, head = problem.nest, problem.head_size
    m, n, k = found["tile_m"], found["tile_n"], found["tile_k"]
    threads, size = found["subgroups_m"] * target.subgroup_size, bit_width(problem.types.lhs) // 8
    # IREE may also pass the scores, and the result, through shared memory.
    staged = ((m + k) * head + k * n + m * k) * size + (2 * m + 2 * k + n) * _PADDING_BYTES
    depth = np.array([each.k for each in target.intrinsics])
    deeper_is_better = (depth[found["intrinsic_qk"]] * depth[found["intrinsic_pv"]] / 256) ** 0.02
    return Demand(
        workgroups=nest.volume("batch") * nest.volume("m") * nest.volume("n") // (m * n),
        subgroups=found["subgroups_m"],
        threads=threads,
        registers=48 + m * (n + 1.5 * k + head * size / 4) / threads,
        shared_memory_bytes=staged,
        macs_per_cycle=target.chip.matrix_macs * _MATRIX_SHARE * deeper_is_better,
        waiting_cycles=4.0 * target.chip.load_latency,
    )


def _copies_divide(problem: Attention, found: Points, demand: Demand) -> np.ndarray:
    """Whether the threads can share each operand's tile out evenly."""
    m, n, k = found["tile_m"], found["tile_n"], found["tile_k"]
    sizes = m * problem.head_size, k * problem.head_size, k * n
    is_power_of_two = demand.subgroups & (demand.subgroups - 1) == 0
    return np.asarray(
        np.logical_and.reduce([each % demand.threads == 0 for each in sizes]) & is_power_of_two
    )
