"""Copies ops to the insertion point, with other operands."""

from collections.abc import Collection, Iterable, Sequence

from iree.compiler import ir
from iree.compiler.dialects import linalg

from candidates import mlir


def copy_onto(op: ir.Operation, operands: Iterable[ir.Value]) -> ir.Operation:
    copy = op.clone().operation
    for position, operand in enumerate(operands):
        copy.operands[position] = operand
    return copy


def copy_ops(ops: Iterable[ir.Operation], copies: dict[ir.Value, ir.Value]) -> None:
    """`copies` has a replacement for each value that they take from outside."""
    for op in ops:
        copy = copy_onto(op, [copies[each] for each in op.operands])
        copies.update(zip(op.results, copy.results, strict=True))


def with_other_loops(
    op: ir.Operation,
    operands: Sequence[ir.Value],
    maps: Sequence[ir.AffineMap],
    summed: Collection[int],
) -> ir.Operation:
    """A `linalg.generic` with the op's body."""
    (*inputs, init), kinds = operands, linalg.IteratorType
    loops = [kinds.reduction if i in summed else kinds.parallel for i in range(maps[0].n_dims)]
    made = linalg.GenericOp([init.type], inputs, [init], indexing_maps=maps, iterator_types=loops)
    body = mlir.body(op)
    block = made.regions[0].blocks.append(*(each.type for each in body.arguments))
    with ir.InsertionPoint(block):
        copy_ops(body.operations, dict(zip(body.arguments, block.arguments, strict=True)))
    return made.operation
