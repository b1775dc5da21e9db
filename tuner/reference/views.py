"""Sees an op's operands as arrays along its loops."""

from collections.abc import Mapping, Sequence

import numpy as np
from iree.compiler import ir

from candidates.mlir.indexing import Subscript
from tuner.program.element_types import Array

Arrays = Mapping[ir.Value, Array]


def operands_of(op: ir.Operation, values: Arrays) -> list[Array]:
    return [values[operand] for operand in op.operands]


def by_loop(array: Array, axes: Sequence[Subscript], sizes: Sequence[int]) -> Array:
    """A view with one axis for each loop, of size 1 where the loop does not index the array."""
    shape, strides = [1] * len(sizes), [0] * len(sizes)
    for axis, stride in zip(axes, array.strides, strict=True):
        for loop, coefficient in axis.items():
            shape[loop] = sizes[loop]
            strides[loop] += coefficient * stride
    # `as_strided` cannot carry ml_dtypes' types, so it works on their bits.
    bits = array.view(f"u{array.itemsize}")
    return np.lib.stride_tricks.as_strided(bits, shape, strides).view(array.dtype)


def leading(array: Array, axes: Sequence[int]) -> Array:
    """A view with these axes first, in this order."""
    return np.moveaxis(array, axes, range(len(axes)))


def view_at(view: Array, at: Mapping[int, int]) -> Array:
    """A view from `by_loop`, with some loops held at one position."""
    picked = (at.get(loop) if size > 1 else None for loop, size in enumerate(view.shape))
    return view[tuple(slice(None) if i is None else slice(i, i + 1) for i in picked)]
