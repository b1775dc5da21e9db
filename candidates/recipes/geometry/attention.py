"""Sees one workgroup's share of an attention as rows of queries against all the keys."""

import math
from dataclasses import dataclass

from candidates.problem import Attention, LoopNest, Tensor
from candidates.space.tiling import per_loop

CHUNK = 8  # elements in one copy


@dataclass(frozen=True)
class AttentionInput:
    element_type: str
    loops: tuple[int, ...]  # one for each axis
    strides: tuple[int | None, ...]

    @staticmethod
    def of(tensor: Tensor, element_type: str) -> "AttentionInput":
        return AttentionInput(element_type, tensor.loops, tensor.static_strides)


@dataclass(frozen=True)
class AttentionGeometry:
    query: AttentionInput
    key: AttentionInput
    value: AttentionInput
    mask: AttentionInput | None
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
    has_ragged_rows = False  # a tile holds whole heads

    @staticmethod
    def of(problem: Attention, queries: int) -> "AttentionGeometry":
        nest, dtype = problem.nest, problem.types.lhs
        query, key, value, *mask, result = problem.tensors
        rows = query_tile(nest, queries)
        tile = dict.fromkeys((*nest.batch, *nest.m), 1) | rows | {nest.n[0]: nest.volume("n")}
        return AttentionGeometry(
            query=AttentionInput.of(query, dtype),
            key=AttentionInput.of(key, dtype),
            value=AttentionInput.of(value, dtype),
            mask=AttentionInput.of(mask[0], problem.mask_type) if problem.mask_type else None,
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
    def result_tile(self) -> tuple[int, ...]:
        return tuple(self.workgroup_tile[loop] for loop in self.result_loops)

    @property
    def row_steps(self) -> dict[int, int]:
        """How many rows one step of each loop moves on."""
        sizes = [size for _, size in self.rows]
        return {loop: math.prod(sizes[i + 1 :]) for i, (loop, _) in enumerate(self.rows)}

    def runs_along_keys(self, operand: AttentionInput) -> bool:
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
