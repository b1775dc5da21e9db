"""Sees one workgroup's share of a GEMM or a convolution as a product of two strided matrices.

`mma.sync` gives each thread neighbouring columns, so whichever of m and n is contiguous in the
result becomes the columns, and the other the rows.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from candidates.mlir import bit_width
from candidates.problem import LoopNest, Problem, Role, Tensor
from candidates.recipes.recipe import CHUNK_BYTES, Recipe
from candidates.tiling import per_loop, spread_tile, tile_sizes


@dataclass(frozen=True)
class Walk:
    """Several loops counted by one flat index, and how each moves through a buffer."""

    sizes: tuple[int, ...]  # outermost first
    strides: tuple[int, ...]

    @staticmethod
    def through(tensor: Tensor, sizes: Mapping[int, int]) -> "Walk":
        """A loop that goes on where the next one ends is merged with it."""
        loops: list[tuple[int, int]] = []
        for loop, size in sizes.items():
            stride = tensor.stride(loop)
            if loops and loops[-1][1] == size * stride:
                loops[-1] = loops[-1][0] * size, stride
            elif size > 1:
                loops.append((size, stride))
        return Walk(*zip(*loops or [(1, 0)], strict=True))

    @property
    def length(self) -> int:
        return math.prod(self.sizes)

    @property
    def reach(self) -> int:
        """The offset of its last element."""
        return sum((size - 1) * step for size, step in zip(self.sizes, self.strides, strict=True))

    def is_in_chunks(self, chunk: int, other_strides: Iterable[int]) -> bool:
        """Whether it moves through whole, aligned runs of `chunk` elements."""
        steps = (self.sizes[-1], *self.strides[:-1], *other_strides)
        return self.strides[-1] == 1 and all(step % chunk == 0 for step in steps)


class Access(Enum):
    """How an input gets to shared memory."""

    ALONG_K = auto()  # by cp.async
    ACROSS_K = auto()  # by cp.async, and ldmatrix transposes it
    GATHERED = auto()  # through registers, an element at a time


@dataclass(frozen=True)
class Input:
    position: int  # among the op's operands
    axis_strides: tuple[int | None, ...]
    extent: int  # the rows or columns that are multiplied
    free: Walk  # over those of them that the workgroup's tile has
    k: Walk  # over all of k
    access: Access
    warps: int  # that share out its rows or columns
    # If the last tile overhangs, the axis whose size says how much of a tile is really there.
    ragged_axis: int | None
    ragged_step: int  # the rows in one step along that axis


@dataclass(frozen=True)
class Geometry:
    """All that a main loop depends on, beside its recipe."""

    element_type: str
    rows: Input
    columns: Input
    workgroup_tile: tuple[int, ...]  # for each loop; 0 along k
    # For each axis of the result's tile: its size, and how many rows and columns a step moves on.
    result_axes: tuple[tuple[int, int, int], ...]

    @staticmethod
    def of(problem: Problem, recipe: Recipe) -> "Geometry":
        nest, roles = problem.nest, row_and_column_roles(problem.nest)
        sizes = {"m": recipe.tile_m, "n": recipe.tile_n}
        warps = {"m": recipe.subgroups_m, "n": recipe.subgroups_n}
        rows, columns = (tile_within(problem, role, sizes[role]) for role in roles)
        tile = dict.fromkeys(nest.batch, 1) | rows | columns
        result_loops = (loop for ((loop, _),) in problem.tensors[2].subscripts)
        return Geometry(
            problem.types.lhs,
            _input(problem, roles[0], rows, sizes[roles[0]], warps[roles[0]]),
            _input(problem, roles[1], columns, sizes[roles[1]], warps[roles[1]]),
            tuple(per_loop(nest, tile)),
            tuple((tile[each], _step(rows, each), _step(columns, each)) for each in result_loops),
        )

    @property
    def result_rank(self) -> int:
        return len(self.result_axes)

    @property
    def element_bytes(self) -> int:
        return bit_width(self.element_type) // 8


def share_geometry(problems: Sequence[Problem]) -> bool:
    """Whether one recipe can serve them all. It has strides built in, which no matcher sees."""
    return all(
        each.reads_whole_buffers and each.tensors == problems[0].tensors for each in problems
    )


def has_static_walks(problem: Problem) -> bool:
    """Whether all that a tile moves through has a fixed stride, and only rows can run short."""
    nest, (_, columns) = problem.nest, row_and_column_roles(problem.nest)
    roles: tuple[Role, Role] = ("m", "n")
    return (
        nest.is_static("k")
        and not nest.ends_dynamic(columns)
        and all(
            _tensor(problem, role).has_static_stride(loop)
            for role in roles
            for loop in (*nest.k, *_tiled_loops(nest, role))
        )
    )


def row_and_column_roles(nest: LoopNest) -> tuple[Role, Role]:
    return ("n", "m") if nest.contiguous[2] in nest.m else ("m", "n")


def k_walk(problem: Problem, role: Role) -> Walk:
    """Sums may run in any order, so k follows the order in which the rhs is stored."""
    loops = sorted(problem.nest.k, key=problem.tensors[1].stride, reverse=True)
    return _whole_walk(problem, role, loops)


def access_of(problem: Problem, role: Role) -> Access:
    nest, width = problem.nest, bit_width(problem.types.lhs)
    k, free = k_walk(problem, role), _whole_walk(problem, role, nest.loops(role))
    batch = [_tensor(problem, role).stride(loop) for loop in nest.batch]
    chunk = CHUNK_BYTES * 8 // width
    if k.is_in_chunks(chunk, [*free.strides, *batch]):
        return Access.ALONG_K
    # ldmatrix transposes only 16-bit elements.
    if width == 16 and free.is_in_chunks(chunk, [*k.strides, *batch]):
        return Access.ACROSS_K
    return Access.GATHERED


def overhang_axis(problem: Problem, role: Role) -> int | None:
    """The last tile may overhang the rows, along their only loop or their last dynamic one."""
    nest, axes = problem.nest, _tensor(problem, role).subscripts
    loop, *others = _tiled_loops(nest, role)
    is_rows = role == row_and_column_roles(nest)[0]
    may_overhang = is_rows and (loop in nest.dynamic or not others) and ((loop, 1),) in axes
    return axes.index(((loop, 1),)) if may_overhang else None


def inner_extents(nest: LoopNest, role: Role) -> list[int]:
    """Those of the loops within the role's last dynamic one."""
    return [nest.sizes[loop] for loop in _tiled_loops(nest, role) if loop not in nest.dynamic] or [
        1
    ]


def tile_within(problem: Problem, role: Role, size: int) -> dict[int, int]:
    """The workgroup's tile, by loop. If it must divide the loops, it may fall short of `size`."""
    nest = problem.nest
    outermost, *inner = _tiled_loops(nest, role)
    row = math.prod(nest.sizes[loop] for loop in inner)
    if overhang_axis(problem, role) is not None and size >= row:
        whole = {loop: nest.sizes[loop] for loop in inner}
        return dict.fromkeys(nest.loops(role), 1) | {outermost: size // row} | whole
    return spread_tile(nest, role, tile_sizes(inner_extents(nest, role), 1, size)[-1])


def _tiled_loops(nest: LoopNest, role: Role) -> tuple[int, ...]:
    """A tile reaches no further out than the last dynamic loop."""
    loops = nest.loops(role)
    return loops[max((i for i, loop in enumerate(loops) if loop in nest.dynamic), default=0) :]


def _input(problem: Problem, role: Role, tile: Mapping[int, int], extent: int, warps: int) -> Input:
    nest, tensor = problem.nest, _tensor(problem, role)
    is_exact = all(nest.is_divided_by(loop, size) for loop, size in tile.items())
    return Input(
        position="mn".index(role),
        axis_strides=tensor.static_strides,
        extent=extent,
        free=Walk.through(tensor, tile),
        k=k_walk(problem, role),
        access=access_of(problem, role),
        warps=warps,
        ragged_axis=None if is_exact else overhang_axis(problem, role),
        ragged_step=_step(tile, _tiled_loops(nest, role)[0]),
    )


def _tensor(problem: Problem, role: Role) -> Tensor:
    """The lhs for role m, and the rhs for role n."""
    return problem.tensors["mn".index(role)]


def _whole_walk(problem: Problem, role: Role, loops: Iterable[int]) -> Walk:
    """A dynamic loop gets a small, odd size, so that nothing relies on its typical one."""
    nest = problem.nest
    sizes = {loop: 3 if loop in nest.dynamic else nest.sizes[loop] for loop in loops}
    return Walk.through(_tensor(problem, role), sizes)


def _step(tile: Mapping[int, int], loop: int) -> int:
    """How far the flat index over a tile moves with one step of a loop."""
    if loop not in tile:
        return 0
    return math.prod(list(tile.values())[list(tile).index(loop) + 1 :])
