"""Small builders for the ops that the tuner generates or copies."""

from collections.abc import Callable, Collection, Iterable, Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor, util

from candidates import mlir
from candidates.mlir.indexing import Subscript, loops_in


def projection(rank: int, loops: Sequence[int | Subscript]) -> ir.AffineMap:
    return ir.AffineMap.get(rank, 0, list(map(_expression, loops)))


def _expression(axis: int | Subscript) -> ir.AffineExpr:
    if isinstance(axis, int):
        return ir.AffineDimExpr.get(axis)
    first, *rest = (ir.AffineDimExpr.get(loop) * step for loop, step in sorted(axis.items()))
    return sum(rest, first)


def constant(element: ir.Type, value: float) -> ir.Value:
    return arith.constant(
        element, float(value) if isinstance(element, ir.FloatType) else int(value)
    )


def add(a: ir.Value, b: ir.Value) -> ir.Value:
    """Of numbers or vectors, whole or not."""
    is_float = isinstance(mlir.element_of(a), ir.FloatType)
    return (arith.addf if is_float else arith.addi)(a, b)


def tensor_type(sizes: Sequence[int], element: ir.Type) -> ir.RankedTensorType:
    """Any negative size is dynamic."""
    unknown = ir.ShapedType.get_dynamic_size()
    return ir.RankedTensorType.get([size if size >= 0 else unknown for size in sizes], element)


def sizes_of(value: ir.Value) -> list[int | ir.Value]:
    return [
        size if size >= 0 else tensor.dim(value, constant(ir.IndexType.get(), axis))
        for axis, size in enumerate(value.type.shape)
    ]


def zeros(sizes: Sequence[int | ir.Value], element: ir.Type) -> ir.Value:
    return linalg.fill(constant(element, 0), outs=[tensor.empty(list(sizes), element)])


def generic(
    inputs: Sequence[ir.Value],
    init: ir.Value,
    loops: Sequence[Sequence[int | Subscript]],
    body: Callable[..., ir.Value],
) -> ir.Value:
    """A `linalg.generic`. `loops` indexes each input, then the result; the rest are reduced."""
    axes = [[{a: 1} if isinstance(a, int) else a for a in operand] for operand in loops]
    rank = 1 + max(loop for operand in axes for loop in loops_in(operand))
    summed = {*range(rank)} - loops_in(axes[-1])
    maps = [projection(rank, operand) for operand in loops]
    return generic_with_maps([*inputs, init], maps, summed, body)


def generic_with_maps(
    operands: Sequence[ir.Value],
    maps: Sequence[ir.AffineMap],
    summed: Collection[int],
    body: Callable[..., ir.Value],
) -> ir.Value:
    (*inputs, init), kinds = operands, linalg.IteratorType
    loops = [kinds.reduction if i in summed else kinds.parallel for i in range(maps[0].n_dims)]
    op = linalg.GenericOp([init.type], inputs, [init], indexing_maps=maps, iterator_types=loops)
    block = op.regions[0].blocks.append(*(mlir.element_of(value) for value in operands))
    with ir.InsertionPoint(block):
        linalg.YieldOp([body(*block.arguments)])
    return op.result


def copy_onto(op: ir.Operation, operands: Iterable[ir.Value]) -> ir.Operation:
    copy = op.clone().operation
    for position, operand in enumerate(operands):
        copy.operands[position] = operand
    return copy


def copy_block(block: ir.Block, arguments: Iterable[ir.Value]) -> ir.Value:
    """Copies its ops onto other arguments. Returns what it yields, or else its last result."""
    copies = dict(zip(block.arguments, arguments, strict=True))
    *ops, terminator = block.operations
    for op in ops:
        copy = copy_onto(op, [copies[operand] for operand in op.operands])
        copies.update(zip(op.results, copy.results, strict=True))
    return copies[terminator.operands[0] if len(terminator.operands) else ops[-1].result]


def with_other_loops(
    op: ir.Operation,
    operands: Sequence[ir.Value],
    maps: Sequence[ir.AffineMap],
    summed: Collection[int],
) -> ir.Value:
    """A `linalg.generic` with the op's body."""
    return generic_with_maps(
        operands, maps, summed, lambda *given: copy_block(mlir.body(op), given)
    )


def private_function(
    name: str, inputs: Sequence[ir.Type], body: Callable[..., Sequence[ir.Value]]
) -> ir.Operation:
    """A `util.func`, whose results are what `body` returns for its arguments."""
    made = util.FuncOp(name, mlir.signature(inputs), sym_visibility="private")
    with ir.InsertionPoint(block := made.body.blocks.append(*inputs)):
        util.ReturnOp(results := body(*block.arguments))
    made.attributes["function_type"] = mlir.signature(inputs, results)
    return made.operation
