"""Evaluates attention and softmax, in f32."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.indexing import loop_sizes, operand_subscripts
from tuner.element_types import Array
from tuner.reference import scalars
from tuner.reference.structured import by_loop, view_at


def softmax(op: ir.Operation, values: dict[ir.Value, Array]) -> list[Array]:
    x, axis = values[op.operands[0]], op.attributes["dimension"].value
    wide = x.astype(np.promote_types(np.float32, f"f{max(x.itemsize, 2)}"))
    weights = np.exp(wide - wide.max(axis, keepdims=True))
    return [(weights / weights.sum(axis, keepdims=True)).astype(x.dtype)]


def attention(op: ir.Operation, values: dict[ir.Value, Array]) -> list[Array]:
    """The online form leaves its rows undivided, and also returns their maxima and sums."""
    operands, subscripts = [values[each] for each in op.operands], operand_subscripts(op)
    sizes = loop_sizes(op, [each.shape for each in operands])
    count = len(op.results)
    results = [np.empty_like(each, order="C") for each in operands[-count:]]
    arrays = zip([*operands[:-count], *results], subscripts, strict=True)
    views = [by_loop(array, axes, sizes) for array, axes in arrays]
    in_query, in_key, in_value = ({min(a) for a in axes if a} for axes in subscripts[:3])
    head, keys = sorted(in_query & in_key - in_value), sorted(in_key - in_query)
    widths = sorted(in_value - in_key - in_query)
    # One matrix of scores at a time: all the loops of the queries but the last are walked.
    rows = sorted(in_query - in_key)[-1:]
    walked = sorted(set(range(len(sizes))) - {*head, *keys, *widths, *rows})

    for position in itertools.product(*(range(sizes[loop]) for loop in walked)):
        at = dict(zip(walked, position, strict=True))
        query, key, value, scale, *rest = (view_at(each, at) for each in views)
        scores = _matrix(query, rows, head) @ _matrix(key, head, keys) * np.float32(scale.item())
        scores = _modified(op, values, scores, at, rows, keys, sizes)
        for mask in rest[:-count]:
            scores = scores + _matrix(_additive(mask), rows, keys, sizes)
        maxima = scores.max(1, keepdims=True)
        weights = np.exp(scores - maxima)
        sums = weights.sum(1, keepdims=True)
        mixed = weights @ _matrix(value, keys, widths)
        found = [mixed / sums] if count == 1 else [mixed, maxima * math.log2(math.e), sums]
        for target, matrix in zip(rest[-count:], found, strict=True):
            ordered = _ordered(target, [*rows, *widths])
            ordered[...] = matrix.reshape(ordered.shape)
    return results


def _ordered(view: Array, loops: Sequence[int]) -> Array:
    return view.transpose([*loops, *(loop for loop in range(view.ndim) if loop not in loops)])


def _matrix(
    view: Array, rows: Sequence[int], columns: Sequence[int], sizes: Sequence[int] | None = None
) -> Array:
    """With `sizes`, a view that lacks some of the loops is repeated along them."""
    if sizes is not None:
        shape = [size if loop in (*rows, *columns) else 1 for loop, size in enumerate(sizes)]
        view = np.broadcast_to(view, shape)
    height = math.prod(view.shape[loop] for loop in rows)
    return _ordered(view, [*rows, *columns]).astype(np.float32, order="C").reshape(height, -1)


def _additive(mask: Array) -> Array:
    if mask.dtype == np.bool_ or np.issubdtype(mask.dtype, np.integer):
        return np.where(mask.astype(np.int8) & 1, np.float32(0), np.float32(-np.inf))
    return mask


def _modified(
    op: ir.Operation,
    values: dict[ir.Value, Array],
    scores: Array,
    at: dict[int, int],
    rows: Sequence[int],
    keys: Sequence[int],
    sizes: Sequence[int],
) -> Array:
    """Runs the op's body, which may change each score by its place."""
    block = mlir.body(op)
    *steps, yielding = (each.operation for each in block.operations)
    scope = values | {block.arguments[0]: scores}
    for step in steps:
        if step.name == "iree_linalg_ext.index":
            loop = step.attributes["dim"].value
            along = view_at(np.indices(sizes, sparse=True)[loop], at)
            scope[step.result] = _matrix(along, rows, keys, sizes).astype(np.int64)
        else:
            scope[step.result] = scalars.evaluate(step, [scope[each] for each in step.operands])
    return scope[yielding.operands[0]].astype(np.float32, copy=False)
