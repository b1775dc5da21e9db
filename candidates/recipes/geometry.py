"""Sees one workgroup's share of a GEMM or a convolution as a product of two strided matrices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from candidates.mlir import bit_width
from candidates.problem import Contraction, Problem, Role
from candidates.recipes.recipe import Recipe
from candidates.recipes.tiles import row_and_column_roles, tile_within, tiled_loops
from candidates.recipes.walks import Route, Walk, input_of, k_walk, route_of
from candidates.space.tiling import per_loop


@dataclass(frozen=True)
class Input:
    position: int  # among the op's operands
    element_type: str
    axis_strides: tuple[int | None, ...]
    extent: int  # the rows or columns that are multiplied
    free: Walk  # over those of them that the workgroup's tile has
    k: Walk  # over all of k
    route: Route
    warps: int  # that share out its rows or columns
    # If the last tile overhangs, the result's axis whose size says how much of it is really there.
    ragged_axis: int | None
    ragged_step: int  # the rows in one step along that axis


@dataclass(frozen=True)
class Geometry:
    """All that a main loop depends on, beside its recipe."""

    sum_type: str
    rows: Input
    columns: Input
    workgroup_tile: tuple[int, ...]  # for each loop; 0 along k
    # For each axis of the result's tile: its size, and how many rows and columns a step moves on.
    result_axes: tuple[tuple[int, int, int], ...]
    # Of the rows, and of the columns. Stored recipes are named after the `repr` without it.
    unsigned: tuple[bool, bool] = field(repr=False)

    @staticmethod
    def of(problem: Contraction, recipe: Recipe) -> "Geometry":
        nest, roles = problem.nest, row_and_column_roles(problem.nest)
        rows, columns = (tile_within(nest, role, recipe.tile(role)) for role in roles)
        tile = dict.fromkeys(nest.batch, 1) | rows | columns
        result_loops = problem.tensors[2].loops
        unsigned = dict(zip("mn", problem.body.unsigned, strict=True))
        return Geometry(
            problem.types.accumulator,
            _input(problem, recipe, roles[0], rows),
            _input(problem, recipe, roles[1], columns),
            tuple(per_loop(nest, tile)),
            tuple((tile[each], _step(rows, each), _step(columns, each)) for each in result_loops),
            (unsigned[roles[0]], unsigned[roles[1]]),
        )

    @property
    def inputs(self) -> tuple[Input, Input]:
        return self.rows, self.columns

    @property
    def result_rank(self) -> int:
        return len(self.result_axes)

    @property
    def element_bytes(self) -> int:
        return bit_width(self.rows.element_type) // 8


def share_geometry(problems: Sequence[Problem]) -> bool:
    """Whether one recipe can serve them all. It has their inputs' strides built in."""
    return all(each.reads_from_buffers and each.tensors == problems[0].tensors for each in problems)


def _input(problem: Problem, recipe: Recipe, role: Role, tile: Mapping[int, int]) -> Input:
    nest, tensor = problem.nest, input_of(problem, role)
    outermost = tiled_loops(nest, role)[0]
    is_exact = nest.is_divided_by(outermost, tile[outermost])
    return Input(
        position="mn".index(role),
        element_type=problem.types.lhs if role == "m" else problem.types.rhs,
        axis_strides=tensor.static_strides,
        extent=recipe.tile(role),
        free=Walk.through(tensor, tile),
        k=k_walk(problem, role),
        route=route_of(problem, role, recipe.misaligned),
        warps=recipe.subgroups_m if role == "m" else recipe.subgroups_n,
        ragged_axis=None if is_exact else problem.tensors[2].loops.index(outermost),
        ragged_step=_step(tile, outermost),
    )


def _step(tile: Mapping[int, int], loop: int) -> int:
    """How far the flat index over a tile moves with one step of a loop."""
    if loop not in tile:
        return 0
    return math.prod(list(tile.values())[list(tile).index(loop) + 1 :])
