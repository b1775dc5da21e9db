"""Attention as a reduction over the keys, with a workgroup for each query.

It is IREE's form for decoding, and the only one of its own that takes any number of keys.
"""

import numpy as np
from iree.compiler import ir

from candidates.mlir import bit_width
from candidates.mlir.attributes import Entry
from candidates.problem import Attention
from candidates.space import Knobs
from candidates.space.points import Floats, Points, divisors, powers_of_two
from candidates.space.tiling import per_loop
from candidates.spaces.attention.decomposition import basis, compilation_info, product_loops
from candidates.spaces.attention.estimate import Demand, time_us
from candidates.target import GpuTarget

_MAX_SUBGROUPS = 16
_MAX_VECTOR_BITS = 128
_MAX_VECTORS = 8  # of one key or one value, in a thread


def points(problem: Attention, target: GpuTarget) -> tuple[Points, Floats]:
    nest = problem.nest
    head, value = nest.sizes[problem.head[-1]], nest.extents("n")[-1]
    widths = powers_of_two(_MAX_VECTOR_BITS // bit_width(problem.types.lhs))
    found = Points.of_rows(["tile_m", "subgroups_m"], [(1, 1)]).vary(
        tile_n=divisors(value, value),
        subgroups_k=powers_of_two(_MAX_SUBGROUPS),
        lanes_head=powers_of_two(target.subgroup_size),
        vector=widths[-2:],
    )
    span, threads = (
        found["lanes_head"] * found["vector"],
        found["subgroups_k"] * target.subgroup_size,
    )
    found = Points({**found.columns, "tile_k": threads // found["lanes_head"]})
    found = found.select(
        (head % span == 0)
        & (found["tile_n"] % span == 0)
        & (np.maximum(head, found["tile_n"]) <= _MAX_VECTORS * span)
        & (threads <= target.max_threads)
        # IREE merges the subgroups' sums wrongly unless each has a lane along the keys to itself.
        & (found["subgroups_k"] * found["lanes_head"] <= target.subgroup_size)
    )
    return found, time_us(problem, target.chip, found, _demand(problem, target, found))


def lower(problem: Attention, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest = problem.nest
    lanes, keys = int(knobs["lanes_head"]), nest.k[-1]
    subgroups = {keys: int(knobs["subgroups_k"])}

    def product(loops: list[int], along: int) -> dict[str, Entry]:
        # In both products, neighbouring lanes share a key and split the head.
        order = sorted(range(len(nest.sizes)), key=lambda loop: (loop == along, loop == keys))
        counts = {keys: target.subgroup_size // lanes, along: lanes}
        return {
            "lane_basis": [[counts.get(each, 1) for each in order], list(map(order.index, loops))],
            "subgroup_basis": basis(problem, subgroups, loops),
            "thread": [int(knobs["vector"]) * (loop == along) for loop in loops],
        }

    workgroup = dict.fromkeys((*nest.batch, *nest.m, *nest.n), 1) | {
        nest.n[-1]: int(knobs["tile_n"])
    }
    config = {
        "workgroup": per_loop(nest, workgroup),
        "partial_reduction": per_loop(
            nest, dict.fromkeys(nest.k, 1) | {keys: int(knobs["tile_k"])}
        ),
    }
    products = list(map(product, product_loops(problem), (problem.head[-1], nest.n[-1])))
    return compilation_info(target, knobs, config, products)


def _demand(problem: Attention, target: GpuTarget, found: Points) -> Demand:
    nest = problem.nest
    return Demand(
        workgroups=nest.volume("batch") * nest.volume("m") * nest.volume("n") // found["tile_n"],
        subgroups=found["subgroups_k"],
        threads=found["subgroups_k"] * target.subgroup_size,
        registers=32 + (problem.head_size + 2.0 * found["tile_n"]) / found["lanes_head"],
        shared_memory_bytes=found["subgroups_k"] * found["tile_n"] * 4,
        macs_per_cycle=target.chip.scalar_macs / (2 + 16 / found["vector"]),
        waiting_cycles=2.0 * target.chip.load_latency,
    )
