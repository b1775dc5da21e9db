"""Sees one workgroup's share of a GEMM or a convolution as a product of two strided matrices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from candidates.mlir import bit_width
from candidates.problem import INPUT_ROLES, Contraction, Role
from candidates.recipes.geometry.iterators import LoopIterator, Route, k_iterator
from candidates.recipes.geometry.tiles import row_and_column_roles, tile_within, tiled_loops
from candidates.space.tiling import per_loop


@dataclass(frozen=True)
class Input:
    position: int  # among the op's operands
    element_type: str
    is_unsigned: bool
    axis_strides: tuple[int | None, ...]
    extent: int  # the rows or columns that are multiplied
    free: LoopIterator  # over those of them that the workgroup's tile has
    k: LoopIterator  # over all of k
    route: Route
    # If the last tile overhangs, the result's axis whose size says how much of it is really there.
    ragged_axis: int | None
    ragged_step: int  # the rows in one step along that axis


@dataclass(frozen=True)
class ProductGeometry:
    accumulator_type: str
    rows: Input
    columns: Input
    workgroup_tile: tuple[int, ...]
    # For each axis of the result's tile: its size, and how many rows and columns a step moves on.
    result_axes: tuple[tuple[int, int, int], ...]

    @staticmethod
    def of(
        problem: Contraction, extents: Mapping[Role, int], routes: Mapping[Role, Route]
    ) -> "ProductGeometry":
        nest, roles = problem.nest, row_and_column_roles(problem.nest)
        rows, columns = (tile_within(nest, role, extents[role]) for role in roles)
        tile, result_loops = dict.fromkeys(nest.batch, 1) | rows | columns, problem.tensors[2].loops

        def describe(role: Role, own: Mapping[int, int]) -> Input:
            position, outermost = INPUT_ROLES.index(role), tiled_loops(nest, role)[0]
            is_exact = nest.is_divided_by(outermost, own[outermost])
            return Input(
                position=position,
                element_type=problem.types.inputs[position],
                is_unsigned=problem.body.unsigned[position],
                axis_strides=problem.tensors[position].static_strides,
                extent=extents[role],
                free=LoopIterator.through(problem.tensors[position], own),
                k=k_iterator(problem, role),
                route=routes[role],
                ragged_axis=None if is_exact else result_loops.index(outermost),
                ragged_step=_step(own, outermost),
            )

        return ProductGeometry(
            problem.types.accumulator,
            describe(roles[0], rows),
            describe(roles[1], columns),
            tuple(per_loop(nest, tile)),
            tuple((tile[loop], _step(rows, loop), _step(columns, loop)) for loop in result_loops),
        )

    @property
    def inputs(self) -> tuple[Input, Input]:
        return self.rows, self.columns

    @property
    def result_tile(self) -> tuple[int, ...]:
        return tuple(size for size, *_ in self.result_axes)

    @property
    def has_ragged_rows(self) -> bool:
        return self.columns.ragged_axis is not None

    @property
    def element_bytes(self) -> int:
        return bit_width(self.rows.element_type) // 8


def _step(tile: Mapping[int, int], loop: int) -> int:
    """How far the flat index over a tile moves with one step of a loop."""
    if loop not in tile:
        return 0
    return math.prod(list(tile.values())[list(tile).index(loop) + 1 :])
