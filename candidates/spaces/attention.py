"""Attention on a GPU by `VectorDistribute`. Queries are m, keys are k, and a value's head is n.

The matrix form has an intrinsic for each of the two products. The scalar form is a reduction over
the keys, with a workgroup for each query. It is IREE's form for decoding, and the only one of its
own that takes any number of keys.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from iree.compiler import ir

from candidates.cost import AttentionDemand, attention_time_us, register_limit
from candidates.mlir import attributes
from candidates.mlir.attributes import Entry
from candidates.problem import Attention, ElementTypes, Role
from candidates.recipes.mma_sync.attention.recipe import Queries
from candidates.space import PIPELINE, Knob, Knobs, SharedLayout, Space
from candidates.space.points import Floats, Points, divisors, powers_of_two
from candidates.space.tiling import basis, innermost, tile_sizes
from candidates.target import GpuTarget, Intrinsic

_MAX_TILE = 256
_MAX_SUBGROUPS = 8
_PADDING_BYTES = 8
_MATRIX_SHARE = 0.2

_MAX_SCALAR_SUBGROUPS = 16
_MAX_VECTOR_BITS = 128
_MAX_VECTORS = 8  # of one key or one value, in a thread


def attention_space(problem: Attention, target: GpuTarget) -> Space:
    knobs = _knobs(target)
    absent = Points.of_rows([knob.name for knob in knobs], [[knob.absent for knob in knobs]])
    forms = _matrix_points(problem, target), _scalar_points(problem, target)
    parts = [absent.cross(points.assign(pipeline=code)) for code, (points, _) in enumerate(forms)]

    def lower(knobs: Knobs) -> ir.Attribute:
        is_scalar = knobs[PIPELINE] == "VectorDistributeScalar"
        return (_lower_scalar if is_scalar else _lower_matrix)(problem, target, knobs)

    return Space(knobs, Points.concatenate(parts), np.concatenate([us for _, us in forms]), lower)


def _knobs(target: GpuTarget) -> list[Knob]:
    """Stored trials have a recipe's knobs too, whatever their pipeline and target."""
    intrinsics = [*(intrinsic.name for intrinsic in target.intrinsics), "none"]
    counts = ("subgroups_m", "subgroups_n", "subgroups_k", "lanes_head", "vector", "stages")
    return [
        Knob(PIPELINE, ["VectorDistribute", "VectorDistributeScalar", "Recipe"]),
        *(Knob(name, intrinsics, len(intrinsics) - 1) for name in ("intrinsic_qk", "intrinsic_pv")),
        *(Knob(name, absent=1) for name in ("tile_m", "tile_n", "tile_k", *counts)),
        Knob.among("queries", Queries),
        Knob.among("shared_layout", SharedLayout),
        *([Knob("waves_per_eu")] if target.is_amd else []),
    ]


def _matrix_points(problem: Attention, target: GpuTarget) -> tuple[Points, Floats]:
    names = "intrinsic_qk", "intrinsic_pv", "tile_m", "subgroups_m", "tile_n", "tile_k"
    waves = {"waves_per_eu": (0, 2)} if target.is_amd else {}
    found = Points.of_rows(names, _matrix_tilings(problem, target)).assign(subgroups_k=1)
    found = found.vary(shared_layout=(SharedLayout.padded, SharedLayout.plain), **waves)
    demand, chip = _matrix_demand(problem, target, found), target.chip
    m, n, k = found["tile_m"], found["tile_n"], found["tile_k"]
    fits = (
        (demand.registers <= 1.25 * register_limit(chip, demand.threads))
        & (demand.shared_memory_bytes <= target.max_shared_memory_bytes)
        & (demand.subgroups & (demand.subgroups - 1) == 0)
    )
    for copied in m * problem.head_size, k * problem.head_size, k * n:
        fits &= copied % demand.threads == 0
    prior = np.where(found["shared_layout"] == SharedLayout.plain, 1.5, 1)
    return found.select(fits), (prior * attention_time_us(problem, chip, found, demand))[fits]


def _matrix_tilings(problem: Attention, target: GpuTarget) -> Iterator[tuple[int, ...]]:
    """This pipeline cannot pad, so the loops that intrinsics run along must be static."""
    nest, intrinsics = problem.nest, target.intrinsics
    if not nest.m or nest.ends_dynamic("m") or nest.ends_dynamic("k"):
        return

    def taking(element: str) -> list[Intrinsic]:
        wanted = ElementTypes(element, element, "f32")
        return [mma for mma in intrinsics if mma.types == wanted and not mma.shares_lanes]

    def tiles(role: Role, unit: int) -> list[int]:
        return tile_sizes([nest.inner_size(role)], unit, _MAX_TILE)

    for qk, pv in itertools.product(*map(taking, problem.types.inputs)):
        if qk.result_layout == pv.result_layout and nest.sizes[problem.head[-1]] % qk.k == 0:
            for m in tiles("m", qk.m):
                rest = (
                    divisors(m // qk.m, _MAX_SUBGROUPS),
                    tiles("n", pv.n),
                    tiles("k", max(qk.n, pv.k)),
                )
                yield from itertools.product(
                    [intrinsics.index(qk)], [intrinsics.index(pv)], [m], *rest
                )


def _lower_matrix(problem: Attention, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest = problem.nest
    qk, pv = target.intrinsic(knobs["intrinsic_qk"]), target.intrinsic(knobs["intrinsic_pv"])
    # Transposed, the first product's result is the second's operand with no trip through memory.
    column_major = qk.result_layout == pv.rhs_layout

    def promoting(*operands: int) -> dict[str, Entry]:
        copies = [attributes.plain_copy()] * len(operands)
        return {"promote_operands": operands, "promotion_types": copies}

    def product(intrinsic: Intrinsic, loops: list[int]) -> dict[str, Entry]:
        subgroups = basis(nest, {nest.m[-1]: int(knobs["subgroups_m"])}, loops)
        return {"mma_kind": intrinsic.attribute(column_major), "subgroup_basis": subgroups}

    first, second = map(product, (qk, pv), _product_loops(problem))
    config = promoting(0, 1, 2) | {
        "workgroup": innermost(nest, batch=1, m=knobs["tile_m"], n=knobs["tile_n"]),
        "reduction": innermost(nest, k=knobs["tile_k"]),
    }
    return _compilation_info(
        target, knobs, config, [first | promoting(0, 1), second | promoting(1)]
    )


def _matrix_demand(problem: Attention, target: GpuTarget, found: Points) -> AttentionDemand:
    nest, head = problem.nest, problem.head_size
    m, n, k = found["tile_m"], found["tile_n"], found["tile_k"]
    threads, size = found["subgroups_m"] * target.subgroup_size, problem.input_bits // 8
    # IREE may also pass the scores, and the result, through shared memory.
    staged = ((m + k) * head + k * n + m * k) * size + (2 * m + 2 * k + n) * _PADDING_BYTES
    depth = np.array([intrinsic.k for intrinsic in target.intrinsics])
    deeper_is_better = (depth[found["intrinsic_qk"]] * depth[found["intrinsic_pv"]] / 256) ** 0.02
    return AttentionDemand(
        workgroups=nest.volume("batch") * nest.volume("m") * nest.volume("n") // (m * n),
        subgroups=found["subgroups_m"],
        threads=threads,
        registers=48 + m * (n + 1.5 * k + head * size / 4) / threads,
        shared_memory_bytes=staged,
        macs_per_cycle=target.chip.matrix_macs * _MATRIX_SHARE * deeper_is_better,
        waiting_cycles=4.0 * target.chip.load_latency,
    )


def _scalar_points(problem: Attention, target: GpuTarget) -> tuple[Points, Floats]:
    nest = problem.nest
    head, value = nest.sizes[problem.head[-1]], nest.inner_size("n")
    widths = powers_of_two(_MAX_VECTOR_BITS // problem.input_bits)
    found = Points.of_rows(["tile_m", "subgroups_m"], [(1, 1)]).vary(
        tile_n=divisors(value, value),
        subgroups_k=powers_of_two(_MAX_SCALAR_SUBGROUPS),
        lanes_head=powers_of_two(target.subgroup_size),
        vector=widths[-2:],
    )
    span = found["lanes_head"] * found["vector"]
    threads = found["subgroups_k"] * target.subgroup_size
    found = Points({**found.columns, "tile_k": threads // found["lanes_head"]})
    found = found.select(
        (head % span == 0)
        & (found["tile_n"] % span == 0)
        & (np.maximum(head, found["tile_n"]) <= _MAX_VECTORS * span)
        & (threads <= target.max_threads)
        # IREE merges the subgroups' sums wrongly unless each has a lane along the keys to itself.
        & (found["subgroups_k"] * found["lanes_head"] <= target.subgroup_size)
    )
    demand = AttentionDemand(
        workgroups=nest.volume("batch") * nest.volume("m") * nest.volume("n") // found["tile_n"],
        subgroups=found["subgroups_k"],
        threads=found["subgroups_k"] * target.subgroup_size,
        registers=32 + (problem.head_size + 2.0 * found["tile_n"]) / found["lanes_head"],
        shared_memory_bytes=found["subgroups_k"] * found["tile_n"] * 4,
        macs_per_cycle=target.chip.scalar_macs / (2 + 16 / found["vector"]),
        waiting_cycles=2.0 * target.chip.load_latency,
    )
    return found, attention_time_us(problem, target.chip, found, demand)


def _lower_scalar(problem: Attention, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest, lanes, keys = problem.nest, int(knobs["lanes_head"]), problem.nest.k[-1]

    def product(loops: list[int], along: int) -> dict[str, Entry]:
        # In both products, neighbouring lanes share a key and split the head.
        counts = {keys: target.subgroup_size // lanes, along: lanes}
        return {
            "lane_basis": basis(nest, counts, loops, fastest=(keys, along)),
            "subgroup_basis": basis(nest, {keys: int(knobs["subgroups_k"])}, loops),
            "thread": [knobs["vector"] if loop == along else 0 for loop in loops],
        }

    config = {
        "workgroup": innermost(nest, batch=1, m=1, n=knobs["tile_n"]),
        "partial_reduction": innermost(nest, k=knobs["tile_k"]),
    }
    products = list(map(product, _product_loops(problem), (problem.head[-1], nest.n[-1])))
    return _compilation_info(target, knobs, config, products)


def _product_loops(problem: Attention) -> tuple[list[int], list[int]]:
    """The loops of the product with the keys, and of that with the values."""
    loops = range(len(problem.nest.sizes))
    return (
        [loop for loop in loops if loop not in problem.nest.n],
        [loop for loop in loops if loop not in problem.head],
    )


def _compilation_info(
    target: GpuTarget,
    knobs: Knobs,
    config: Mapping[str, Entry],
    products: Sequence[Mapping[str, Entry]],
) -> ir.Attribute:
    subgroups = int(knobs["subgroups_m"]) * int(knobs["subgroups_n"]) * int(knobs["subgroups_k"])
    return attributes.gpu_compilation_info(
        "VectorDistribute",
        {**config, attributes.DECOMPOSITION: attributes.attention_decomposition(*products)},
        subgroups * target.subgroup_size,
        target.subgroup_size,
        pad_shared_memory=knobs["shared_layout"] == SharedLayout.padded.name,
        waves_per_eu=knobs.get("waves_per_eu"),
        flush_denormals=True,  # as IREE's default does
    )
