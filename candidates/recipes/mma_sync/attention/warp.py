"""One warp's share of an attention: some of the queries, against some of each step's keys."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np
from iree.compiler import ir
from iree.compiler.dialects import arith, memref, nvvm

from candidates.recipes.geometry.attention import AttentionGeometry
from candidates.recipes.kernel import emit
from candidates.recipes.kernel.emit import ZERO, Index
from candidates.recipes.kernel.shared_memory import StageBuffer
from candidates.recipes.mma_sync import instructions
from candidates.recipes.mma_sync.attention.recipe import SLICE, AttentionRecipe, Queries
from candidates.recipes.mma_sync.attention.tiles import Tiles
from candidates.recipes.mma_sync.fragments import MATRIX, Accumulator, Fragments, Share
from candidates.recipes.mma_sync.tensor_cores import MMA_COLUMNS, MMA_ROWS, WARP_SIZE

_LOWEST = float(np.finfo(np.float32).min)  # finite, so that a wholly masked step gives no NaN
_Combine = Callable[[ir.Value, ir.Value], ir.Value]


class AttentionWarp:
    def __init__(
        self,
        geometry: AttentionGeometry,
        recipe: AttentionRecipe,
        buffers: Sequence[StageBuffer],
        tiles: Tiles,
        thread: Index,
    ) -> None:
        self._recipe, self._tiles, self._value_size = recipe, tiles, geometry.value_size
        self._lane = lane = thread % WARP_SIZE
        warp = thread // WARP_SIZE
        self._along_keys = warp // recipe.subgroups_m % recipe.subgroups_k
        rows, keys = recipe.tile_m // recipe.subgroups_m, recipe.tile_k // recipe.subgroups_k
        self._head_slices, self._key_slices = geometry.head_size // SLICE, keys // SLICE
        self._holds_queries = recipe.queries is Queries.registers

        queries = Share(warp % recipe.subgroups_m * rows, rows, False)
        held = self._head_slices if self._holds_queries else 1
        self._queries = Fragments(buffers[0], MMA_ROWS, queries, lane, held)
        own_keys = Share(self._along_keys * keys, keys, geometry.runs_along_keys(geometry.key))
        self._keys = Fragments(buffers[1], MMA_COLUMNS, own_keys, lane, 1)
        values = Share(ZERO, geometry.value_size, not geometry.runs_along_keys(geometry.value))
        self._values = Fragments(buffers[2], MMA_COLUMNS, values, lane, 1)

        self._scores = Accumulator("scores", rows, keys, ir.F32Type.get())
        shape = [self._scores.row_tiles, 4 * self._scores.column_tiles]
        self._weights = emit.registers("weights", shape, buffers[0].element)
        self._outputs = Accumulator("outputs", rows, geometry.value_size, ir.F32Type.get())
        self._outputs.clear()
        self._softmax = OnlineSoftmax(self._outputs)

    def hold_queries(self) -> None:
        if self._holds_queries:
            with emit.loop("slice", 0, self._head_slices) as head_slice:
                self._queries.load(ZERO, head_slice, head_slice)

    def attend(self, step: Index, stage: Index, scale: ir.Value) -> None:
        self._multiply_keys(stage)
        self._scale_and_mask(step, scale)
        self._softmax.absorb(self._scores)
        self._multiply_values(stage)

    def write(self, result: ir.Value) -> None:
        """Each row of the result ends with its sum. Warps that shared out keys add in turn."""
        turns = self._recipe.subgroups_k
        if turns > 1:
            self._agree_on_maxima(result)
        sums = self._softmax.finish()

        def write_rows(add: bool) -> None:
            def put(pair: list[ir.Value], row: Index, column: Index) -> None:
                emit.accumulate(emit.vector_of(pair), result, [self._row(row), column], add)

            outputs = self._outputs
            with outputs.rows() as row:
                with emit.loop("j", 0, outputs.column_tiles) as j:
                    put([outputs[row, j * 2], outputs[row, j * 2 + 1]], row, self._column(j * 2))
                with self._first_of_row():
                    put([sums[row]] * 2, row, Index.of(self._value_size))

        emit.in_turns(self._along_keys, turns, write_rows)

    def _multiply_keys(self, stage: Index) -> None:
        self._scores.clear()
        with emit.loop("slice", 0, self._head_slices) as head_slice:
            if not self._holds_queries:
                self._queries.load(ZERO, head_slice, ZERO)
            self._keys.load(stage, head_slice, ZERO)
            with self._scores.tiles() as (i, j):
                queries = self._queries.operand(head_slice if self._holds_queries else ZERO, i)
                _multiply_add(queries, self._keys.operand(ZERO, j), self._scores, i, j)

    def _scale_and_mask(self, step: Index, scale: ir.Value) -> None:
        scores, tiles, f32 = self._scores, self._tiles, ir.F32Type.get()
        to_base_2 = arith.constant(f32, math.log2(math.e))
        factor = arith.mulf(scale, to_base_2)
        first = step * self._recipe.tile_k + self._keys.first
        with scores.rows() as row, scores.columns() as column:
            score = arith.mulf(scores[row, column], factor)
            mask = tiles.mask_at(self._row(row), first + self._column(column))
            scores[row, column] = (
                score if mask is None else arith.addf(score, arith.mulf(mask, to_base_2))
            )
        if tiles.has_ragged_keys:
            with (
                emit.when(tiles.keys, "ult", (step + 1) * self._recipe.tile_k),
                scores.rows() as row,
                scores.columns() as column,
            ):
                exists = emit.compare(first + self._column(column), "ult", tiles.keys)
                never = arith.constant(f32, -math.inf)
                scores[row, column] = arith.select(exists, scores[row, column], never)

    def _multiply_values(self, stage: Index) -> None:
        """Two tiles of an accumulator lie in registers just as one of `mma.sync`'s lhs does."""
        narrow = ir.VectorType.get([4], self._weights.type.element_type)
        with self._scores.tiles() as (i, j):
            emit.store(arith.truncf(narrow, self._scores.tile(i, j)), self._weights, [i, j * 4])
        with emit.loop("slice", 0, self._key_slices) as key_slice:
            self._values.load(stage, self._along_keys * self._key_slices + key_slice, ZERO)
            with self._outputs.tiles() as (i, j):
                weights = emit.load(self._weights, [i, key_slice * 8], 8)
                _multiply_add(weights, self._values.operand(ZERO, j), self._outputs, i, j)

    def _agree_on_maxima(self, result: ir.Value) -> None:
        """They pass through the padding of the result's rows, after the pair that holds the sum."""
        softmax, first = self._softmax, Index.of(self._value_size + 2)
        with self._outputs.rows() as row, self._first_of_row():
            place = emit.values([self._row(row), first + self._along_keys])
            memref.store(softmax.maxima[row], result, place)
        nvvm.barrier()
        with self._outputs.rows() as row:
            highest = softmax.maxima[row]
            for warp in range(self._recipe.subgroups_k):
                theirs = memref.load(result, emit.values([self._row(row), first + warp]))
                highest = arith.maxnumf(highest, theirs)
            softmax.raise_maximum(row, highest)

    def _first_of_row(self) -> AbstractContextManager[None]:
        return emit.when(self._lane % 4, "eq", 0)

    def _row(self, own: Index) -> Index:
        """Where one of the thread's own rows lies in the workgroup's tile."""
        return self._queries.first + own * MATRIX + self._lane // 4

    def _column(self, own: Index) -> Index:
        return own // 2 * MMA_COLUMNS + self._lane % 4 * 2 + own % 2


def _multiply_add(rows: ir.Value, columns: ir.Value, into: Accumulator, i: Index, j: Index) -> None:
    into.set_tile(i, j, instructions.multiply_add(rows, columns, into.tile(i, j)))


class _Column:
    """One number for each of a thread's rows."""

    def __init__(self, name: str, rows: int, start: float) -> None:
        self._held = emit.registers(name, [rows], ir.F32Type.get())
        with emit.loop("row", 0, rows) as row:
            self[row] = arith.constant(ir.F32Type.get(), start)

    def __getitem__(self, row: Index) -> ir.Value:
        return memref.load(self._held, emit.values([row]))

    def __setitem__(self, row: Index, value: ir.Value) -> None:
        memref.store(value, self._held, emit.values([row]))


class OnlineSoftmax:
    """It takes its scores a step at a time, in base 2. Four neighbouring threads share each row."""

    def __init__(self, outputs: Accumulator) -> None:
        self._outputs = outputs
        self.maxima = _Column("maxima", 2 * outputs.row_tiles, _LOWEST)
        self._sums = _Column("sums", 2 * outputs.row_tiles, 0.0)

    def absorb(self, scores: Accumulator) -> None:
        """Turns a step's scores into weights, and rescales what earlier steps have summed."""
        with scores.rows() as row:
            earlier = self.maxima[row]
            with scores.columns() as column:
                self.maxima[row] = arith.maxnumf(self.maxima[row], scores[row, column])
            highest = _across_row(self.maxima[row], arith.maxnumf)
            self.maxima[row] = earlier
            self.raise_maximum(row, highest)
            with scores.columns() as column:
                scores[row, column] = weight = _exp2(arith.subf(scores[row, column], highest))
                self._sums[row] = arith.addf(self._sums[row], weight)

    def raise_maximum(self, row: Index, highest: ir.Value) -> None:
        factor = _exp2(arith.subf(self.maxima[row], highest))
        self.maxima[row] = highest
        self._sums[row] = arith.mulf(self._sums[row], factor)
        with self._outputs.columns() as column:
            self._outputs[row, column] = arith.mulf(self._outputs[row, column], factor)

    def finish(self) -> _Column:
        """The sums of the rows' weights."""
        with self._outputs.rows() as row:
            self._sums[row] = _across_row(self._sums[row], arith.addf)
        return self._sums


def _exp2(x: ir.Value) -> ir.Value:
    return nvvm.Ex2Op(x, ftz=True).result


def _across_row(x: ir.Value, combine: _Combine) -> ir.Value:
    i32 = ir.IntegerType.get_signless(32)
    for distance in 1, 2:
        lanes, offset, last_lane = (arith.constant(i32, number) for number in (-1, distance, 31))
        x = combine(x, nvvm.ShflOp(lanes, x, offset, last_lane, nvvm.ShflKind.bfly).result)
    return x
