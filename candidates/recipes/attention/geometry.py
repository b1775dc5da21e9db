"""Sees one workgroup's share of an attention as rows of queries against all the keys."""

import math
from dataclasses import dataclass

from candidates.problem import Attention, LoopNest, Tensor
from candidates.recipes.attention.recipe import AttentionRecipe
from candidates.space.tiling import per_loop

CHUNK = 8  # elements in one copy
SLICE = 16  # elements along k of one `mma.sync`
_MAX_HEAD = 256
_MASK_TYPES = (None, "f16", "bf16", "f32", "i8")


@dataclass(frozen=True)
class Operand:
    element_type: str
    loops: tuple[int, ...]  # one for each axis
    strides: tuple[int | None, ...]

    @staticmethod
    def of(tensor: Tensor, element_type: str) -> "Operand":
        return Operand(element_type, tensor.loops, tensor.static_strides)


@dataclass(frozen=True)
class AttentionGeometry:
    """All that the main loop depends on, beside its recipe."""

    query: Operand
    key: Operand
    value: Operand
    mask: Operand | None
    scale_type: str
    result_loops: tuple[int, ...]
    row_loops: tuple[int, ...]  # those of the rows' sums and maxima
    key_loop: int
    head_loop: int
    value_loop: int
    keys: int | None  # None if their number is dynamic
    head_size: int
    value_size: int
    rows: tuple[tuple[int, int], ...]  # each loop that the queries' tile spans, and its size there
    is_ragged: bool  # whether a tile may fall short along the first of those
    workgroup_tile: tuple[int, ...]

    @staticmethod
    def of(problem: Attention, recipe: AttentionRecipe) -> "AttentionGeometry":
        nest, dtype = problem.nest, problem.types.lhs
        query, key, value, *mask, result = problem.tensors
        rows = query_tile(nest, recipe.tile_m)
        tile = dict.fromkeys((*nest.batch, *nest.m), 1) | rows | {nest.n[0]: nest.volume("n")}
        return AttentionGeometry(
            query=Operand.of(query, dtype),
            key=Operand.of(key, dtype),
            value=Operand.of(value, dtype),
            mask=Operand.of(mask[0], problem.mask_type) if problem.mask_type else None,
            scale_type=problem.scale_type,
            result_loops=result.loops,
            row_loops=problem.row_loops,
            key_loop=nest.k[0],
            head_loop=problem.head[0],
            value_loop=nest.n[0],
            keys=nest.volume("k") if nest.is_static("k") else None,
            head_size=problem.head_size,
            value_size=nest.volume("n"),
            rows=tuple(rows.items()),
            is_ragged=not all(nest.is_divided_by(loop, size) for loop, size in rows.items()),
            workgroup_tile=tuple(per_loop(nest, tile)),
        )

    @property
    def result_rank(self) -> int:
        return len(self.result_loops)

    @property
    def row_steps(self) -> dict[int, int]:
        """How many rows one step of each loop moves on."""
        sizes = [size for _, size in self.rows]
        return {loop: math.prod(sizes[i + 1 :]) for i, (loop, _) in enumerate(self.rows)}

    def runs_along_keys(self, operand: Operand) -> bool:
        return operand.loops[-1] == self.key_loop


def query_tile(nest: LoopNest, size: int) -> dict[int, int]:
    """Up to `size` queries: whole inner loops, such as a key's group of heads, and part of one."""
    tile: dict[int, int] = {}
    for loop in reversed(nest.m):
        is_whole = loop not in nest.dynamic and nest.sizes[loop] <= size
        tile[loop] = nest.sizes[loop] if is_whole else size
        size //= tile[loop]
        if not is_whole:
            break
    return {loop: count for loop, count in reversed(tile.items()) if count > 1}


def fits_a_recipe(problem: Attention) -> bool:
    nest, types = problem.nest, problem.types
    if not (problem.is_plain and problem.reads_from_buffers and problem.mask_type in _MASK_TYPES):
        return False
    if types.lhs != types.rhs or types.lhs not in ("f16", "bf16"):
        return False
    if (len(problem.head), len(nest.n), len(nest.k)) != (1, 1, 1):
        return False
    if any(len(each.loops) != len(each.shape) for each in problem.tensors):
        return False
    query, key, value, *_, result = problem.tensors
    return (
        all(
            size % SLICE == 0 and size <= _MAX_HEAD
            for size in (problem.head_size, nest.volume("n"))
        )
        and query.loops[-1] == problem.head[0]
        and key.loops[-1] in (*problem.head, *nest.k)
        and value.loops[-1] in (*nest.n, *nest.k)
        and result.loops[-1] == nest.n[0]
        and all(each.shape[-1] % CHUNK == 0 for each in (key, value))
    )
