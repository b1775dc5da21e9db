"""Finds a dispatch's product in its program as it is before any dispatches are formed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import func

from candidates import mlir
from candidates.errors import UntunableError
from candidates.indexing import loop_sizes, operand_subscripts, reduced_loops
from candidates.problem import Problem
from candidates.recognition import PRODUCTS, op_kind


@dataclass(frozen=True)
class Product:
    """A contraction or a convolution. Two are equal exactly when one matcher takes both."""

    function: str  # that holds the op alone
    loop: int  # the one to split
    size: int  # of that loop


@mlir.context()
def products_like(problem: Problem, program: str) -> list[Product]:
    """The ops that may become this problem. IREE will reshape them, so only volumes tell."""
    module, nest = ir.Module.parse(program), problem.nest
    wanted = math.prod(nest.sizes), nest.volume("k")
    ops = (op for op in mlir.nested_ops(module.operation) if op_kind(op) in PRODUCTS)
    found = (_product(op) for op in ops if _volumes(op) == wanted)
    return list(dict.fromkeys(filter(None, found)))


def _volumes(op: ir.Operation) -> tuple[int, int] | None:
    """Of all its loops, and of those that it sums over."""
    try:
        sizes, summed = loop_sizes(op), reduced_loops(op)
    except UntunableError:
        return None
    return (math.prod(sizes), math.prod(sizes[i] for i in summed)) if min(sizes) > 0 else None


def _product(op: ir.Operation) -> Product | None:
    """A loop can be split if it is, by itself, one axis of each input."""
    sizes, (*inputs, _) = loop_sizes(op), operand_subscripts(op)
    plain = [
        loop
        for loop in reduced_loops(op)
        if sizes[loop] > 1
        and all([axis for axis in axes if loop in axis] == [{loop: 1}] for axes in inputs)
    ]
    if len(inputs) != 2 or not plain:
        return None
    loop = max(plain, key=sizes.__getitem__)
    return Product(_alone(op), loop, sizes[loop])


def _alone(op: ir.Operation) -> str:
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        function = func.FuncOp("product", ([each.type for each in op.operands], [op.result.type]))
        with ir.InsertionPoint(function.add_entry_block()):
            func.ReturnOp(copy_onto(op, function.arguments).results)
    return str(function.operation.get_asm(use_local_scope=True))


def copy_onto(op: ir.Operation, operands: Iterable[ir.Value]) -> ir.Operation:
    """A copy at the insertion point, with other operands."""
    copy = op.clone().operation
    for position, operand in enumerate(operands):
        copy.operands[position] = operand
    return copy
