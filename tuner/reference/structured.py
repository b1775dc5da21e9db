"""Evaluates linalg ops, whatever their bodies: by BLAS, by broadcasting, or a term at a time."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir.indexing import loop_sizes, operand_subscripts, reduced_loops
from candidates.problem.recognition import PRODUCTS, op_kind
from tuner.program.element_types import FLOAT_TYPES, Array
from tuner.reference import scalars
from tuner.reference.products import SumOfProducts
from tuner.reference.views import Arrays, by_loop, operands_of, view_at

Held = TypeVar("Held")

_MOST_TERMS = 2**32  # of an op that is evaluated a term at a time: about a minute's work


def check_structured(op: ir.Operation) -> None:
    if not reduced_loops(op) or SumOfProducts.of(op):
        return
    if op_kind(op) not in PRODUCTS:
        combiners(op)
    elif math.prod(max(size, 1) for size in loop_sizes(op)) > _MOST_TERMS:
        raise UntunableError(
            f"its body is no plain sum of products, and has over {_MOST_TERMS:,} terms to check"
        )


def evaluate(op: ir.Operation, values: Arrays) -> list[Array]:
    """The op's results. `values` holds its operands and whatever its body captures."""
    sizes = sizes_of(op, values)
    if product := SumOfProducts.of(op):
        return [product.evaluate(values, sizes)]
    views = operands_by_loop(op, values, sizes)
    by_terms = _term_by_term if op_kind(op) in PRODUCTS else _all_at_once
    inits = operands_of(op, values)[-len(op.results) :]
    results = [np.empty_like(init, order="C") for init in inits]
    return stored(op, by_terms(op, values, views, sizes), results, sizes)


def sizes_of(op: ir.Operation, values: Arrays) -> Sequence[int]:
    return loop_sizes(op, [values[operand].shape for operand in op.operands])


def operands_by_loop(op: ir.Operation, values: Arrays, sizes: Sequence[int]) -> list[Array]:
    pairs = zip(operands_of(op, values), operand_subscripts(op), strict=True)
    return [by_loop(array, axes, sizes) for array, axes in pairs]


def stored(
    op: ir.Operation, yielded: Sequence[Array], results: list[Array], sizes: Sequence[int]
) -> list[Array]:
    """Fills the op's results with what its body yields along its loops."""
    subscripts = operand_subscripts(op)[-len(results) :]
    for result, axes, values in zip(results, subscripts, yielded, strict=True):
        by_loop(result, axes, sizes)[...] = values
    return results


def run_body(
    op: ir.Operation,
    outer: Mapping[ir.Value, Held],
    arguments: Sequence[Held],
    run_step: Callable[[ir.Operation, list[Held]], Held],
) -> list[Held]:
    """What the body yields."""
    scope = {**outer} | dict(zip(mlir.body(op).arguments, arguments, strict=True))
    *steps, terminator = mlir.body_ops(op)
    last_use = {value: i for i, step in enumerate(mlir.body_ops(op)) for value in step.operands}
    for i, step in enumerate(steps):
        scope[step.result] = run_step(step, [scope[value] for value in step.operands])
        # Each value is a whole tensor, and an epilogue may have dozens.
        scope = {value: held for value, held in scope.items() if last_use.get(value, i) > i}
    return [scope[value] for value in terminator.operands]


def loop_index(step: ir.Operation, sizes: Sequence[int]) -> Array:
    return np.asarray(np.indices(sizes, sparse=True)[step.attributes["dim"].value])


def _all_at_once(
    op: ir.Operation, values: Arrays, views: list[Array], sizes: Sequence[int]
) -> list[Array]:
    reduced = tuple(reduced_loops(op))
    totals = combiners(op) if reduced else {}

    def run_step(step: ir.Operation, operands: list[Array]) -> Array:
        if step.name == "linalg.index":
            return loop_index(step, sizes)
        if step not in totals:
            return scalars.evaluate(step, operands)
        start, terms = operands[totals[step]], operands[1 - totals[step]]
        return reduce(step, start, np.broadcast_to(terms, sizes), reduced)

    return run_body(op, values, views, run_step)


def _term_by_term(
    op: ir.Operation, values: Arrays, views: list[Array], sizes: Sequence[int]
) -> list[Array]:
    """As the op's own loops would, for all its results at once."""
    reduced, at = reduced_loops(op), dict[int, int]()
    inputs, totals = views[: -len(op.results)], views[-len(op.results) :]

    def run_step(step: ir.Operation, operands: list[Array]) -> Array:
        if step.name == "linalg.index":
            return view_at(loop_index(step, sizes), at)
        return scalars.evaluate(step, operands)

    for position in itertools.product(*(range(sizes[loop]) for loop in reduced)):
        at.update(zip(reduced, position, strict=True))
        terms = [view_at(view, at) for view in inputs]
        totals = run_body(op, values, [*terms, *totals], run_step)
    return totals


def combiners(op: ir.Operation) -> dict[ir.Operation, int]:
    """The op that folds terms into each result of a reduction, and which operand is the total."""
    totals, found = list(mlir.body(op).arguments)[-len(op.results) :], {}
    for total, yielded in zip(totals, mlir.body_ops(op)[-1].operands, strict=True):
        step, *others = [use.owner.operation for use in total.uses] or [op]
        if others or step.name not in scalars.COMBINERS or step.result != yielded:
            raise UntunableError("its reduction is not a sum, a maximum or a minimum")
        found[step] = list(step.operands).index(total)
    return found


def reduce(step: ir.Operation, start: Array, terms: Array, loops: tuple[int, ...]) -> Array:
    wide = np.float64 if mlir.element_type(step.result) in FLOAT_TYPES else np.int64
    combine = scalars.COMBINERS[step.name]
    total = combine.reduce(terms.astype(wide), loops, keepdims=True)
    return np.asarray(combine(start.astype(wide), total))
