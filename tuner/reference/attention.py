"""Evaluates attention and softmax, in f32."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.mlir.indexing import operand_subscripts
from tuner.program.element_types import Array
from tuner.reference import scalars, structured
from tuner.reference.tolerance import epsilon
from tuner.reference.views import Arrays, by_loop, leading, operands_of, view_at

# A score's error is about a fifth of this epsilon, in the mean square. No draw is ten times that.
_SCORE_ROUNDINGS = 2


class _Head(NamedTuple):
    scaled_query: Array
    key: Array
    value: Array
    weights: Array  # before they are divided by their sums
    maxima: Array
    sums: Array


def softmax(op: ir.Operation, values: Arrays) -> list[Array]:
    x, axis = values[op.operands[0]], op.attributes["dimension"].value
    wide = x.astype(np.promote_types(np.float32, f"f{max(x.itemsize, 2)}"))
    weights = np.exp(wide - wide.max(axis, keepdims=True))
    return [(weights / weights.sum(axis, keepdims=True)).astype(x.dtype)]


def attention(op: ir.Operation, values: Arrays) -> list[Array]:
    """The online form leaves its rows undivided, and also returns their maxima and sums."""

    def of_head(head: _Head) -> list[Array]:
        mixed, maxima = head.weights @ head.value, head.maxima * math.log2(math.e)
        return [mixed / head.sums] if len(op.results) == 1 else [mixed, maxima, head.sums]

    results = _by_head(op, values, of_head)
    return results if len(results) == 1 else _continued(op, values, results)


def _continued(op: ir.Operation, values: Arrays, own: list[Array]) -> list[Array]:
    """The online form goes on from its starting values, as if those were of earlier keys."""
    sizes, subscripts = structured.sizes_of(op, values), operand_subscripts(op)[-3:]
    mixed, maxima, sums = map(by_loop, own, subscripts, [sizes] * 3)
    *_, start_mixed, start_maxima, start_sums = structured.operands_by_loop(op, values, sizes)
    largest = np.maximum(maxima, start_maxima)
    ours, theirs = np.exp2(maxima - largest), np.exp2(start_maxima - largest)
    mixed[...] = mixed * ours + start_mixed * theirs
    sums[...] = sums * ours + start_sums * theirs
    maxima[...] = largest
    return own


def error_bounds(op: ir.Operation, values: Arrays) -> list[Array]:
    """IREE rounds each query once it has scaled it, so large scores have large errors.

    Those move weight between the keys that compete for it, and the result between their values.
    """
    query = mlir.element_type(op.operands[0])
    if len(op.results) > 1 or query.startswith("f8"):  # whose scores it scales instead
        return []

    def of_head(head: _Head) -> list[Array]:
        shares = head.weights / head.sums
        shares *= 1 - shares
        contested = np.sqrt(np.einsum("qk,qk->q", shares, shares))
        scores = np.linalg.norm(head.scaled_query, axis=1) * np.sqrt(np.mean(head.key**2))
        moved = _SCORE_ROUNDINGS * epsilon(query) * scores * contested
        return [np.outer(moved, np.ptp(head.value, axis=0))]

    return _by_head(op, values, of_head, np.float32)


def _by_head(
    op: ir.Operation,
    values: Arrays,
    of_head: Callable[[_Head], list[Array]],
    dtype: type | None = None,
) -> list[Array]:
    """Arrays like the op's results, filled from one matrix of scores at a time."""
    operands, subscripts = operands_of(op, values), operand_subscripts(op)
    sizes = structured.sizes_of(op, values)
    count = len(op.results)
    results = [np.empty_like(operand, dtype, order="C") for operand in operands[-count:]]
    arrays = zip([*operands[:-count], *results], subscripts, strict=True)
    views = [by_loop(array, axes, sizes) for array, axes in arrays]
    in_query, in_key, in_value = ({min(a) for a in axes if a} for axes in subscripts[:3])
    head, keys = sorted(in_query & in_key - in_value), sorted(in_key - in_query)
    widths = sorted(in_value - in_key - in_query)
    # All the loops of the queries but the last are walked.
    rows = sorted(in_query - in_key)[-1:]
    walked = sorted(set(range(len(sizes))) - {*head, *keys, *widths, *rows})

    for position in itertools.product(*(range(sizes[loop]) for loop in walked)):
        at = dict(zip(walked, position, strict=True))
        query, key, value, scale, *rest = (view_at(view, at) for view in views)
        query, key = _matrix(query, rows, head) * np.float32(scale.item()), _matrix(key, head, keys)
        scores = _modified(op, values, query @ key, at, rows, keys, sizes)
        for mask in rest[:-count]:
            scores = scores + _matrix(_additive(mask), rows, keys, sizes)
        maxima = scores.max(1, keepdims=True)
        weights = np.exp(scores - maxima)
        sums = weights.sum(1, keepdims=True)
        found = of_head(_Head(query, key, _matrix(value, keys, widths), weights, maxima, sums))
        for target, matrix in zip(rest[-count:], found, strict=True):
            ordered = leading(target, [*rows, *widths])
            ordered[...] = matrix.reshape(ordered.shape)
    return results


def _matrix(
    view: Array, rows: Sequence[int], columns: Sequence[int], sizes: Sequence[int] | None = None
) -> Array:
    """With `sizes`, a view that lacks some of the loops is repeated along them."""
    if sizes is not None:
        shape = [size if loop in (*rows, *columns) else 1 for loop, size in enumerate(sizes)]
        view = np.broadcast_to(view, shape)
    height = math.prod(view.shape[loop] for loop in rows)
    return leading(view, [*rows, *columns]).astype(np.float32, order="C").reshape(height, -1)


def _additive(mask: Array) -> Array:
    if mask.dtype == np.bool_ or np.issubdtype(mask.dtype, np.integer):
        return np.where(mask.astype(np.int8) & 1, np.float32(0), np.float32(-np.inf))
    return mask


def _modified(
    op: ir.Operation,
    values: Arrays,
    scores: Array,
    at: dict[int, int],
    rows: Sequence[int],
    keys: Sequence[int],
    sizes: Sequence[int],
) -> Array:
    """Runs the op's body, which may change each score by its place."""

    def run_step(step: ir.Operation, operands: list[Array]) -> Array:
        if step.name != "iree_linalg_ext.index":
            return scalars.evaluate(step, operands)
        along = view_at(structured.loop_index(step, sizes), at)
        return _matrix(along, rows, keys, sizes).astype(np.int64)

    return structured.run_body(op, values, [scores], run_step)[0].astype(np.float32, copy=False)
