"""Finds a dispatch's product in its program as it is before any dispatches are formed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import func

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir.indexing import loop_sizes, reduced_loops, subscripts
from candidates.problem import Problem
from candidates.problem.recognition import PRODUCTS, op_kind
from candidates.rewrites.copying import copy_onto
from candidates.rewrites.views import Viewed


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

    def is_plain(loop: int, indexing: ir.AffineMap) -> bool:
        """A loop can be rewritten if it is, by itself, one axis of each input."""
        return [axis for axis in subscripts(indexing) if loop in axis] == [{loop: 1}]

    plain = [x for x in reduced_loops(op) if all(is_plain(x, each.indexing) for each in inputs)]
    loop = max(plain, key=sizes.__getitem__, default=None)
    if loop is None or sizes[loop] == 1:
        return None
    return Product(_alone(op, inputs), loop, sizes[loop])


def _reads_from_outside(op: ir.Operation) -> bool:
    """Such as a zero point, which neither a matcher nor zeros of padding would account for."""
    body = mlir.body(op)
    own = {*body.arguments, *(result for each in body.operations for result in each.results)}
    return any(operand not in own for each in body.operations for operand in each.operands)


def _as_dispatched(op: ir.Operation, position: int, problem: Problem) -> Viewed:
    """Behind as many views as IREE will fold into the op, going by what its dispatch reads."""
    wanted = problem.tensors[position].elements, problem.nest.is_k_contiguous(position)

    def fits(viewed: Viewed) -> bool:
        is_along_k = any(
            x in reduced_loops(op) for a in subscripts(viewed.indexing)[-1:] for x in a
        )
        return (math.prod(viewed.source.type.shape), is_along_k) == wanted

    depths = Viewed.at_each_depth(op, position)
    return next(filter(fits, depths), depths[0])


def _alone(op: ir.Operation, inputs: Sequence[Viewed]) -> str:
    module, types = ir.Module.create(), [*(e.source.type for e in inputs), op.operands[2].type]
    with ir.InsertionPoint(module.body):
        function = func.FuncOp("product", (types, [op.result.type]))
        with ir.InsertionPoint(function.add_entry_block()):
            *sources, init = function.arguments
            viewed = map(Viewed.copy_onto, inputs, sources)
            func.ReturnOp(copy_onto(op, [*viewed, init]).results)
    return str(function.operation.get_asm(use_local_scope=True))
