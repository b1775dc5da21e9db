"""Matrix-vector and skinny products on a GPU, as reductions by `VectorDistribute`.

Memory bounds them. Each thread reads its part of the matrix once, in whole vectors, and multiplies
it into every row of the other input. Threads that share a sum add theirs up at the end.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from iree.compiler import ir

from candidates.cost import ThreadDemand, scalar_time_us
from candidates.cost.access import WIDEST_LOAD_BYTES, TileReads
from candidates.mlir import attributes
from candidates.mlir.attributes import Entry
from candidates.problem import Gemm, LoopNest, Problem, Role
from candidates.space import PIPELINE, Knob, Knobs, Space
from candidates.space.points import Column, Mask, Points, ceil_div, divisors, powers_of_two
from candidates.space.tiling import basis, innermost, per_loop
from candidates.target import GpuTarget

_Size = TypeVar("_Size")

_SIZES = ("tile_m", "tile_n", "tile_k", "subgroups_m", "subgroups_n", "subgroups_k", "lanes_k")
_KNOBS = (
    Knob(PIPELINE, ["VectorDistributeScalar"]),
    *(Knob(name, absent=1) for name in (*_SIZES, "vector_k")),
)
_MAX_ROWS = 16
_MAX_SUBGROUPS = 16
_MAX_UNROLL = 4
_MAX_TILE_K = 16384
_MAX_ACCUMULATORS = 128  # of one thread
_MAX_UNROLLED_MACS = 512
_ADDRESS_REGISTERS = 24
_LOADS_IN_FLIGHT = 10
_MASK_PENALTY = 4  # masked vectors are loaded one element at a time


def is_skinny(problem: Problem) -> bool:
    nest = problem.nest
    return isinstance(problem, Gemm) and min(nest.volume("m"), nest.volume("n")) <= _MAX_ROWS


@dataclass(frozen=True)
class _Sides:
    """The matrix is the input with the `wide` role. Knobs tile each role's innermost loop."""

    nest: LoopNest

    @property
    def wide(self) -> Role:
        return "m" if self.nest.volume("m") > self.nest.volume("n") or not self.nest.n else "n"

    @property
    def narrow(self) -> Role:
        return "n" if self.wide == "m" else "m"

    @property
    def is_k_contiguous(self) -> bool:
        return self.nest.is_k_contiguous(0 if self.wide == "m" else 1)

    def is_divided_by(self, role: Role, tile: Column) -> Mask:
        is_static = not self.nest.ends_dynamic(role)
        return np.asarray((tile == 1) | ((self.nest.inner_size(role) % tile == 0) & is_static))

    def by_loop(self, sizes: Mapping[Role, _Size]) -> dict[int, _Size]:
        return {loop: size for role, size in sizes.items() for loop in self.nest.loops(role)[-1:]}


def matvec_space(problem: Problem, target: GpuTarget) -> Space:
    sides = _Sides(problem.nest)
    points = _legal_points(problem, sides, target).assign(pipeline=0)
    estimate = scalar_time_us(problem, _demand(problem, sides, target, points), target)
    return Space(_KNOBS, points, estimate, functools.partial(_lower, sides, target))


def _legal_points(problem: Problem, sides: _Sides, target: GpuTarget) -> Points:
    nest = problem.nest
    # An input that is computed first may be stored in single bytes.
    widest = WIDEST_LOAD_BYTES // (_whole_bytes(problem) if problem.reads_from_buffers else 1)
    rows = divisors(nest.inner_size(sides.narrow), _MAX_ROWS)
    found = Points.of_rows(["rows"], zip(rows)).vary(
        columns=powers_of_two(max(widest, 8)),
        vector_k=[n for n in powers_of_two(widest) if nest.inner_size("k") % n == 0],
        unroll=powers_of_two(_MAX_UNROLL),
        lanes_k=powers_of_two(target.subgroup_size),
        subgroups_k=powers_of_two(_MAX_SUBGROUPS),
        across=powers_of_two(_MAX_SUBGROUPS),
    )
    accumulators = found["rows"] * found["columns"] * found["unroll"]
    subgroups = found["subgroups_k"] * found["across"]
    width = found["columns"] * (target.subgroup_size // found["lanes_k"]) * found["across"]
    step = found["vector_k"] * found["unroll"] * found["lanes_k"] * found["subgroups_k"]
    legal = (
        (subgroups <= min(_MAX_SUBGROUPS, target.max_threads // target.subgroup_size))
        # IREE merges the subgroups' sums wrongly unless each has a lane along k to itself.
        & (found["subgroups_k"] <= found["lanes_k"])
        & (accumulators <= _MAX_ACCUMULATORS)
        & (accumulators * found["vector_k"] <= _MAX_UNROLLED_MACS)
        & (step < 2 * np.clip(nest.inner_size("k"), target.subgroup_size, _MAX_TILE_K))
        & sides.is_divided_by(sides.narrow, found["rows"])
        & sides.is_divided_by(sides.wide, width)
    )
    # A masked step is worth a trial only where no exact one gives each lane a vector.
    is_exact = sides.is_divided_by("k", step)
    has_wide_steps = (legal & is_exact & (step >= target.subgroup_size * widest)).any()
    can_mask = (found["rows"] == 1) & (found["unroll"] == 1)  # IREE masks no step of several rows
    legal &= is_exact | (can_mask & ~has_wide_steps)
    columns = {
        f"tile_{sides.narrow}": found["rows"],
        f"tile_{sides.wide}": width,
        "tile_k": step,
        f"subgroups_{sides.narrow}": np.ones_like(step),
        f"subgroups_{sides.wide}": found["across"],
    }
    return Points(found.columns | columns).select(legal)


def _demand(problem: Problem, sides: _Sides, target: GpuTarget, points: Points) -> ThreadDemand:
    nest, size, lanes_k = problem.nest, _whole_bytes(problem), points["lanes_k"]
    depth = points["vector_k"] * points["unroll"]
    rows, columns = points["rows"], points["columns"]
    vector = sides.by_loop({sides.narrow: rows, sides.wide: columns, "k": points["vector_k"]})
    lanes = sides.by_loop({sides.wide: target.subgroup_size // lanes_k, "k": lanes_k})
    tile = sides.by_loop({role: points[f"tile_{role}"] for role in ("m", "n", "k")})
    inputs = [TileReads(tensor, size) for tensor in problem.tensors[:2]]

    steps = (
        nest.volume("k") // nest.inner_size("k") * ceil_div(nest.inner_size("k"), points["tile_k"])
    )
    turns = steps * points["unroll"]
    turns = turns * np.where(sides.is_divided_by("k", points["tile_k"]), 1, _MASK_PENALTY)
    conversions = (rows + columns) * (points["vector_k"] if size < 4 else 0)
    loads = sum(reads.loads(vector) for reads in inputs)
    waits = np.maximum(1, loads * points["unroll"] / _LOADS_IN_FLIGHT)
    work = rows * columns * points["vector_k"] + conversions + loads
    accumulators = rows * columns * points["unroll"]
    shuffles = rows * columns * (np.log2(lanes_k) + 2 * (points["subgroups_k"] > 1))
    return ThreadDemand(
        workgroups=math.prod(nest.volume(role) for role in ("batch", "m", "n"))
        // (points["tile_m"] * points["tile_n"]),
        threads=points["subgroups_k"] * points["across"] * target.subgroup_size,
        registers=_ADDRESS_REGISTERS + accumulators + (rows + columns) * depth * size / 4,
        steps=np.asarray(steps * waits + np.where(points["subgroups_k"] > 1, 1.0, 0.5)),
        instructions=turns * work + 8 * steps + 2 * shuffles + 40,
        line_reads=turns * sum(reads.line_reads(vector, lanes) for reads in inputs) + shuffles,
        cache_bytes=np.asarray(steps * sum(reads.sector_bytes(tile) for reads in inputs)),
    )


def _whole_bytes(problem: Problem) -> int:
    return math.ceil(problem.input_bytes)


def _lower(sides: _Sides, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest, wide = sides.nest, sides.wide
    size = {name: int(knobs[name]) for name in (*_SIZES, "vector_k")}
    lanes: dict[Role, int] = {wide: target.subgroup_size // size["lanes_k"], "k": size["lanes_k"]}
    subgroups: dict[Role, int] = {wide: size[f"subgroups_{wide}"], "k": size["subgroups_k"]}
    thread: dict[Role, int] = {"k": size["vector_k"]}
    if not sides.is_k_contiguous:
        thread[wide] = size[f"tile_{wide}"] // (lanes[wide] * subgroups[wide])
    fastest = nest.loops("k" if sides.is_k_contiguous else wide)[-1:]
    config: dict[str, Entry] = {
        "workgroup": innermost(nest, batch=1, m=size["tile_m"], n=size["tile_n"]),
        "partial_reduction": innermost(nest, k=size["tile_k"]),
        "thread": per_loop(nest, dict.fromkeys(nest.k, 1) | sides.by_loop(thread)),
        "lane_basis": basis(nest, sides.by_loop(lanes), fastest=fastest),
        "subgroup_basis": basis(nest, sides.by_loop(subgroups), fastest=fastest),
    }
    threads = math.prod(subgroups.values()) * target.subgroup_size
    return attributes.gpu_compilation_info(
        "VectorDistribute", config, threads, target.subgroup_size
    )
