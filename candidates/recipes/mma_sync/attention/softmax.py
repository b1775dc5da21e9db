"""A softmax that takes its scores a step at a time, and never holds a whole row of them."""

from collections.abc import Callable

import numpy as np
from iree.compiler import ir
from iree.compiler.dialects import arith, memref, nvvm

from candidates.recipes.kernel import emit
from candidates.recipes.kernel.emit import Index
from candidates.recipes.mma_sync.fragments import Accumulator

_LOWEST = float(np.finfo(np.float32).min)  # finite, so that a wholly masked step gives no NaN
_Combine = Callable[[ir.Value, ir.Value], ir.Value]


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
        lanes, offset, last_lane = (arith.constant(i32, each) for each in (-1, distance, 31))
        x = combine(x, nvvm.ShflOp(lanes, x, offset, last_lane, nvvm.ShflKind.bfly).result)
    return x
