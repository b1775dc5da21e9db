"""Finds a dispatch's product in its program as it is before any dispatches are formed.

Front ends put views before a product: transposes and broadcasts, which IREE later folds into it.
A rewrite must too, or they would become dispatches of their own.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import func, linalg, tensor

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir.indexing import (
    affine_maps,
    loop_sizes,
    operand_subscripts,
    reduced_loops,
    subscripts,
)
from candidates.mlir.linalg_builder import copy_onto, with_other_loops
from candidates.problem import Problem
from candidates.problem.recognition import PRODUCTS, op_kind


@dataclass(frozen=True)
class Viewed:
    """A product's input, as some views of another tensor."""

    source: ir.Value
    indexing: ir.AffineMap  # from the product's loops to the source
    views: tuple[ir.Operation, ...] = ()  # from the source on

    @staticmethod
    def at_each_depth(op: ir.Operation, position: int) -> list["Viewed"]:
        """The first has no views, and the last has all that there are."""
        found = [Viewed(op.operands[position], affine_maps(op)[position])]
        while (view := _view_behind(found[-1].source)) is not None:
            read, written = operand_subscripts(view)
            outer = found[-1].indexing
            axes = [outer.results[written.index(axis)] for axis in read]
            indexing = ir.AffineMap.get(outer.n_dims, 0, axes)
            found.append(Viewed(view.operands[0], indexing, (view, *found[-1].views)))
        return found

    def copy_onto(self, source: ir.Value) -> ir.Value:
        for view in self.views:
            shape, element = view.result.type.shape, view.result.type.element_type
            source = copy_onto(view, [source, tensor.empty(shape, element)]).result
        return source


def with_views_folded(op: ir.Operation) -> ir.Operation:
    """The same product, straight from its sources. It is built in front of the op."""
    inputs = [Viewed.at_each_depth(op, i)[-1] for i in range(2)]
    if not any(operand.views for operand in inputs):
        return op
    operands = [*(operand.source for operand in inputs), op.operands[2]]
    maps = [*(operand.indexing for operand in inputs), affine_maps(op)[2]]
    with ir.InsertionPoint(op):
        return with_other_loops(op, operands, maps, reduced_loops(op)).owner.operation


def _view_behind(value: ir.Value) -> ir.Operation | None:
    op = mlir.defining_op(value)
    if op is None or len(op.operands) != 2 or not linalg.get_indexing_maps(op):
        return None
    body, maps = mlir.body(op), affine_maps(op)
    only_copies = list(body.operations[0].operands) == [body.arguments[0]]
    is_plain = maps[0].is_projected_permutation and maps[1].is_permutation
    return op if len(body.operations) == 1 and only_copies and is_plain else None


@dataclass(frozen=True)
class Product:
    """A contraction or a convolution. Two are equal exactly when one matcher takes both."""

    function: str  # that holds only the op, and the views of its inputs
    loop: int  # the summed one that a rewrite changes
    size: int  # of that loop


@mlir.context()
def products_like(problem: Problem, program: str) -> list[Product]:
    """The ops that may become this problem. IREE will reshape them, so only volumes tell."""
    module, nest = ir.Module.parse(program), problem.nest
    wanted = math.prod(nest.sizes), nest.volume("k")
    ops = (op for op in mlir.nested_ops(module.operation) if op_kind(op) in PRODUCTS)
    found = (_product(op, problem) for op in ops if _volumes(op) == wanted)
    return list(dict.fromkeys(filter(None, found)))


def _volumes(op: ir.Operation) -> tuple[int, int] | None:
    """Of all its loops, and of those that it sums over."""
    try:
        sizes, summed = loop_sizes(op), reduced_loops(op)
    except UntunableError:
        return None
    return (math.prod(sizes), math.prod(sizes[i] for i in summed)) if min(sizes) > 0 else None


def _product(op: ir.Operation, problem: Problem) -> Product | None:
    if len(op.operands) != 3 or _reads_from_outside(op):
        return None
    inputs, sizes = [_as_dispatched(op, i, problem) for i in range(2)], loop_sizes(op)

    def is_plain(loop: int) -> bool:
        """A loop can be rewritten if it is, by itself, one axis of each input."""
        maps = (subscripts(viewed.indexing) for viewed in inputs)
        return all([axis for axis in axes if loop in axis] == [{loop: 1}] for axes in maps)

    loop = max(filter(is_plain, reduced_loops(op)), key=sizes.__getitem__, default=None)
    if loop is None or sizes[loop] == 1:
        return None

    def alone(lhs: ir.Value, rhs: ir.Value, init: ir.Value) -> ir.Value:
        return copy_onto(op, [*map(Viewed.copy_onto, inputs, (lhs, rhs)), init]).result

    types = [*(viewed.source.type for viewed in inputs), op.operands[2].type]
    return Product(product_function(types, alone), loop, sizes[loop])


def _reads_from_outside(op: ir.Operation) -> bool:
    """Such as a zero point, which neither a matcher nor zeros of padding would account for."""
    body = mlir.body(op)
    own = {*body.arguments, *(result for step in body.operations for result in step.results)}
    return any(operand not in own for step in body.operations for operand in step.operands)


def _as_dispatched(op: ir.Operation, position: int, problem: Problem) -> Viewed:
    """Behind as many views as IREE will fold into the op, going by what its dispatch reads."""
    wanted = problem.tensors[position].elements, problem.nest.is_k_contiguous(position)

    def fits(viewed: Viewed) -> bool:
        last_axis = subscripts(viewed.indexing)[-1:]
        is_along_k = any(axis.keys() & reduced_loops(op) for axis in last_axis)
        return (math.prod(viewed.source.type.shape), is_along_k) == wanted

    depths = Viewed.at_each_depth(op, position)
    return next(filter(fits, depths), depths[0])


def product_function(types: Sequence[ir.Type], body: Callable[..., ir.Value]) -> str:
    """The text of a `Product.function`."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        function = func.func(*types, name="product")(body).func_op
    return mlir.text_of(function.operation)
