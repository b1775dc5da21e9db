"""A softmax that takes its scores a step at a time, and never holds a whole row of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from iree.compiler import ir
from iree.compiler.dialects import arith, memref, nvvm

from candidates.recipes import emit
from candidates.recipes.emit import Index

_LOWEST = float(np.finfo(np.float32).min)  # finite, so that a wholly masked step gives no NaN
_Combine = Callable[[ir.Value, ir.Value], ir.Value]


class Matrix:
    """A thread's part of a matrix of `mma.sync` sums: in each tile, two rows of two elements."""

    def __init__(self, name: str, row_tiles: int, column_tiles: int) -> None:
        self.row_tiles, self.column_tiles = row_tiles, column_tiles
        self._held = emit.registers(name, [row_tiles, column_tiles, 4], ir.F32Type.get())

    @contextmanager
    def each_tile(self) -> Iterator[tuple[Index, Index]]:
        with emit.loop("i", 0, self.row_tiles) as i, emit.loop("j", 0, self.column_tiles) as j:
            yield i, j

    @contextmanager
    def each_row(self) -> Iterator[Index]:
        with emit.loop("row", 0, 2 * self.row_tiles) as row:
            yield row

    @contextmanager
    def each_column(self) -> Iterator[Index]:
        with emit.loop("column", 0, 2 * self.column_tiles) as column:
            yield column

    def clear(self) -> None:
        with self.each_tile() as (i, j):
            self.set_tile(i, j, emit.zeros(4, ir.F32Type.get()))

    def tile(self, i: Index, j: Index) -> ir.Value:
        return emit.load(self._held, [i, j, 0], 4)

    def set_tile(self, i: Index, j: Index, sums: ir.Value) -> None:
        emit.store(sums, self._held, [i, j, 0])

    def __getitem__(self, at: tuple[Index, Index]) -> ir.Value:
        return memref.load(self._held, self._indices(*at))

    def __setitem__(self, at: tuple[Index, Index], value: ir.Value) -> None:
        memref.store(value, self._held, self._indices(*at))

    def _indices(self, row: Index, column: Index) -> list[ir.Value]:
        return emit.values([row // 2, column // 2, row % 2 * 2 + column % 2])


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
    """Scores are in base 2. Four neighbouring threads share each row."""

    def __init__(self, outputs: Matrix) -> None:
        self._outputs = outputs
        self.maxima = _Column("maxima", 2 * outputs.row_tiles, _LOWEST)
        self._sums = _Column("sums", 2 * outputs.row_tiles, 0.0)

    def absorb(self, scores: Matrix) -> None:
        """Turns a step's scores into weights, and rescales what earlier steps have summed."""
        with scores.each_row() as row:
            earlier = self.maxima[row]
            with scores.each_column() as column:
                self.maxima[row] = arith.maxnumf(self.maxima[row], scores[row, column])
            highest = _across_row(self.maxima[row], arith.maxnumf)
            self.maxima[row] = earlier
            self.raise_maximum(row, highest)
            with scores.each_column() as column:
                scores[row, column] = weight = _exp2(arith.subf(scores[row, column], highest))
                self._sums[row] = arith.addf(self._sums[row], weight)

    def raise_maximum(self, row: Index, highest: ir.Value) -> None:
        factor = _exp2(arith.subf(self.maxima[row], highest))
        self.maxima[row] = highest
        self._sums[row] = arith.mulf(self._sums[row], factor)
        with self._outputs.each_column() as column:
            self._outputs[row, column] = arith.mulf(self._outputs[row, column], factor)

    def finish(self) -> _Column:
        """The sums of the rows' weights."""
        with self._outputs.each_row() as row:
            self._sums[row] = _across_row(self._sums[row], arith.addf)
        return self._sums


def _exp2(x: ir.Value) -> ir.Value:
    return nvvm.Ex2Op(x, ftz=True).result


def _across_row(x: ir.Value, combine: _Combine) -> ir.Value:
    i32 = ir.IntegerType.get_signless(32)
    for distance in 1, 2:
        lanes, offset, last_lane = (arith.constant(i32, each) for each in (-1, distance, 31))
        x = combine(x, nvvm.ShflOp(lanes, x, offset, last_lane, nvvm.ShflKind.bfly).result)
    return x
