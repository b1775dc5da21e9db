"""Makes the last term of a product's sums a fair share of them.

Kernels lose or repeat the terms at the end of a sum, and a long sum would hide a few.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from iree.compiler import ir

from candidates.mlir.indexing import operand_subscripts, reduced_loops
from tuner.program.element_types import Array
from tuner.program.sizing import Sizer
from tuner.reference.provenance import arguments_behind
from tuner.reference.tolerance import summed_terms

_SHARE = 0.25  # of a typical sum
_LEAST_TERMS = 64  # in a shorter sum, some terms have that share anyway
_LARGEST = 127  # no type overflows
_SAMPLED = 4096


def stress_last_term(
    root: ir.Operation, sizer: Sizer, buffers: Mapping[ir.Value, Array], rng: np.random.Generator
) -> None:
    """Changes the buffer of the smaller factor, in place."""
    terms, factors = summed_terms(root, sizer), list(_factors(root, sizer, buffers))
    if terms > _LEAST_TERMS and factors:
        factor, last = min(factors, key=lambda each: each[0].size)
        typical = math.sqrt(np.mean(factor.ravel()[:_SAMPLED].astype(float) ** 2))
        size = min(_SHARE * typical * math.sqrt(terms), _LARGEST)
        last[...] = rng.choice([-size, size], last.shape)


def _factors(
    root: ir.Operation, sizer: Sizer, buffers: Mapping[ir.Value, Array]
) -> Iterator[tuple[Array, Array]]:
    """Each with a view of its last term. An image has none: any pixel ends some window."""
    summed = reduced_loops(root)
    for operand, axes in zip(root.operands[:2], operand_subscripts(root), strict=False):
        if any(len(axis) > 1 for axis in axes):
            continue
        shape, behind = sizer.shape(operand), arguments_behind(operand)
        last = tuple(slice(-1 if axis.keys() & summed else 0, None) for axis in axes)
        for value, buffer in buffers.items():
            if value in behind and buffer.size == math.prod(shape):
                yield buffer, buffer.reshape(shape)[last]
