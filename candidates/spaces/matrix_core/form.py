"""The knobs, and the resources that each point of one pipeline and one intrinsic takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from candidates.mlir import bit_width
from candidates.problem import INPUT_ROLES, Conv, LoopNest, Problem, Role
from candidates.space import ConvForm, Knob, Order, SharedLayout
from candidates.space.points import Column, Floats, Mask, Points
from candidates.target import GpuTarget, Intrinsic

ROLES: tuple[Role, ...] = (*INPUT_ROLES, "k")
BANK_ROW_BYTES = 128
COPY_BYTES = 16
_PADDING_BYTES = 8  # fixed in IREE's pipelines


class Pipeline(IntEnum):
    TileAndFuse = 0
    VectorDistribute = 1


class Promote(IntEnum):
    """Which operands pass through shared memory."""

    inputs = 0
    inputs_and_result = 1
    lhs = 2
    rhs = 3

    @property
    def operands(self) -> list[int]:
        return [[0, 1], [0, 1, 2], [0], [1]][self]


class Loads(IntEnum):
    """How AMD's chips bring the inputs' tiles to shared memory."""

    plain = 0
    cache_swizzled = 1  # rows a fixed stride apart are spread over the cache's channels
    direct_to_lds = 2  # without passing through registers


def has_groups(problem: Problem) -> bool:
    return isinstance(problem, Conv) and bool(problem.nest.batch)


def knobs_for(problem: Problem, target: GpuTarget, intrinsics: Sequence[Intrinsic]) -> list[Knob]:
    # CUDA compiles the same binary whatever these say.
    amd_only = [Knob("prefetch"), Knob("waves_per_eu"), Knob.among("loads", Loads)]
    groups = [Knob("tile_g", absent=1), Knob("subgroups_g", absent=1)]
    return [
        Knob.among("pipeline", Pipeline),
        *([Knob.among("convolution", ConvForm)] if isinstance(problem, Conv) else []),
        Knob("intrinsic", [intrinsic.name for intrinsic in intrinsics]),
        *map(Knob, ("tile_m", "tile_n", "tile_k", "subgroups_m", "subgroups_n")),
        *(groups if has_groups(problem) else []),
        Knob.among("promote", Promote),
        Knob.among("shared_layout", SharedLayout),
        Knob.among("order", Order),
        *(amd_only if target.is_amd else []),
    ]


@dataclass(frozen=True)
class Form:
    problem: Problem
    target: GpuTarget
    pipeline: Pipeline
    intrinsic: Intrinsic
    convolution: ConvForm

    @property
    def is_tile_and_fuse(self) -> bool:
        return self.pipeline is Pipeline.TileAndFuse

    @property
    def is_implicit_gemm(self) -> bool:
        return self.convolution is ConvForm.implicit_gemm

    @property
    def is_direct_convolution(self) -> bool:
        return isinstance(self.problem, Conv) and not self.is_implicit_gemm

    @property
    def nest(self) -> LoopNest:
        """A direct convolution multiplies over channels, one filter tap at a time."""
        return self.problem.gemm_nest if self.is_implicit_gemm else self.problem.nest

    @property
    def padded_nest(self) -> LoopNest:
        """With whole intrinsics along each role's innermost loop."""
        sizes = list(self.nest.sizes)
        for role in ROLES:
            loop, unit = self.nest.loops(role)[-1], self.unit(role)
            sizes[loop] = -(-sizes[loop] // unit) * unit
        return replace(self.nest, sizes=tuple(sizes))

    @property
    def input_bytes(self) -> float:
        return self.problem.input_bytes

    @property
    def accumulator_bytes(self) -> float:
        return bit_width(self.problem.types.accumulator) / 8

    @property
    def swizzle_row(self) -> int:
        return int(BANK_ROW_BYTES / self.input_bytes)

    @property
    def cache_swizzled_inputs(self) -> list[int]:
        """IREE swizzles by the length of a row, and a buffer descriptor has 14 bits for that."""
        rows = [tensor.shape[-1] * self.input_bytes for tensor in self.problem.tensors[:2]]
        return [operand for operand, row in enumerate(rows) if row < 1 << 14]

    def unit(self, role: Role) -> int:
        return {"m": self.intrinsic.m, "n": self.intrinsic.n, "k": self.intrinsic.k}[role]

    def subgroups(self, points: Points) -> Column:
        return points["subgroups_g"] * points["subgroups_m"] * points["subgroups_n"]

    def threads(self, points: Points) -> Column:
        return self.subgroups(points) * self.target.subgroup_size

    def accumulator_registers(self, points: Points) -> Floats:
        elements = points["tile_g"] * points["tile_m"] * points["tile_n"] / self.threads(points)
        return elements * self.accumulator_bytes / 4

    def least_registers(self, points: Points) -> Floats:
        return self.accumulator_registers(points) * 1.25

    def input_elements(self, points: Points, role: Role) -> Column:
        return points["tile_g"] * points[f"tile_{role}"] * points["tile_k"]

    def is_exact(self, points: Points, role: Role) -> Mask:
        """Whether a role's tiles need no padding."""
        nest, tile = self.nest, points[f"tile_{role}"]
        extent = nest.inner_size(role)
        is_aligned = extent % self.unit(role) == 0 and not nest.ends_dynamic(role)
        is_static = nest.is_static(role) | (tile <= extent)
        return np.asarray(is_aligned & is_static & (extent % np.minimum(tile, extent) == 0))

    def needs_no_padding(self, points: Points) -> Mask:
        return np.asarray(np.all([self.is_exact(points, role) for role in ROLES], axis=0))

    def copies_fill_all_threads(self, points: Points) -> Mask:
        """Whether both input tiles divide among the threads in equal, whole vectors."""
        threads, even = self.threads(points), np.ones(len(points), dtype=bool)
        for role in INPUT_ROLES:
            share, left_over = np.divmod(self.input_elements(points, role), threads)
            width = np.clip(share, 1, int(COPY_BYTES / self.input_bytes))
            even &= (left_over == 0) & (share % width == 0)
        return even

    def is_promoted(self, points: Points, operand: int) -> Mask:
        promoted = np.array([operand in choice.operands for choice in Promote])
        return promoted[points["promote"]]

    def row_length(self, points: Points, operand: int) -> Column:
        """Elements along the contiguous axis of an operand's tile."""
        loop = self.nest.contiguous[operand]
        for role in ROLES:
            if loop == self.nest.loops(role)[-1]:
                return np.minimum(points[f"tile_{role}"], self.padded_nest.sizes[loop])
        return points["tile_k"]  # an outer loop, whose tile of 1 is folded away

    def shared_memory_bytes(self, points: Points) -> Column:
        m, n, k = points["tile_m"], points["tile_n"], points["tile_k"]
        padding = _PADDING_BYTES * (points["shared_layout"] == SharedLayout.padded)
        tiles = (
            (m * k, self.input_bytes),
            (n * k, self.input_bytes),
            (m * n, self.accumulator_bytes),
        )
        total = np.zeros(len(points))
        for operand, (elements, size) in enumerate(tiles):
            rows = elements // self.row_length(points, operand)
            total += (elements * size + rows * padding) * self.is_promoted(points, operand)
        return total.astype(np.int64) * points["tile_g"]
