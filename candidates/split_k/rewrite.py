"""Writes the part of a spec that IREE's preprocessing runs, which splits the chosen products.

It leaves ordinary ops, so the pieces are dispatches like any other.
"""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor, transform, util

from candidates import attributes, mlir
from candidates.indexing import operand_subscripts, reduced_loops
from candidates.linalg_builder import generic, tensor_type, zeros
from candidates.sequences import named_sequence
from candidates.split_k.products import Product, copy_onto

_ENTRY_POINT = "__transform_main"
_COMMENT = "// Split-K. IREE's preprocessing runs what follows, before it forms dispatches.\n"


@dataclass(frozen=True)
class Split:
    product: Product
    parts: int


@mlir.context()
def with_splits(spec: str, splits: Sequence[Split]) -> str:
    """One file serves both of IREE's flags, as each looks for an entry point of its own."""
    if not splits:
        return spec
    module, names = ir.Module.create(), [f"split_k_{i}" for i in range(len(splits))]
    with ir.InsertionPoint(module.body):
        for name, split in zip(names, splits, strict=True):
            _define(name, split)
        _build_entry_point(names)
    module.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
    module.operation.verify()
    texts = (op.get_asm(use_local_scope=True).rstrip() for op in module.body.operations)
    body = textwrap.indent(_COMMENT + "\n\n".join(texts), "  ")
    return f"{spec.rstrip().removesuffix('}')}\n{body}\n}}\n"


def has_splits(spec: str) -> bool:
    return _ENTRY_POINT in spec and _has_entry_point(spec)  # most specs need not be parsed


@mlir.context()
def _has_entry_point(spec: str) -> bool:
    module = ir.Module.parse(spec)
    return _ENTRY_POINT in ir.SymbolTable(module.operation)


def _define(name: str, split: Split) -> None:
    holder = ir.Module.parse(split.product.function)
    op = mlir.body(holder.body.operations[0]).operations[0].operation
    _build_matcher(f"match_{name}", op)
    _build_action(f"apply_{name}", name)
    types = [each.type for each in op.operands]
    signature = ir.TypeAttr.get(ir.FunctionType.get(types, [op.result.type]))
    block = util.FuncOp(name, signature, sym_visibility="private").body.blocks.append(*types)
    with ir.InsertionPoint(block):
        *inputs, init = block.arguments
        partial = _partial_products(op, inputs, split.product.loop, split.parts)
        util.ReturnOp([_total(partial, init)])


def _partial_products(
    op: ir.Operation, inputs: Sequence[ir.Value], loop: int, parts: int
) -> ir.Value:
    """The op with one more loop, its first, which is also the first axis of its result."""
    maps = [each.value for each in linalg.get_indexing_maps(op)]
    axes = [each.index({loop: 1}) for each in operand_subscripts(op)[:-1]]
    expanded = [_expand(value, axis, parts) for value, axis in zip(inputs, axes, strict=True)]
    init = zeros([parts, *op.result.type.shape], op.result.type.element_type)
    kinds, summed = linalg.IteratorType, {1 + each for each in reduced_loops(op)}
    partial = linalg.GenericOp(
        [init.type],
        expanded,
        [init],
        indexing_maps=list(map(_with_first_loop, maps, [*axes, 0])),
        iterator_types=[
            kinds.reduction if each in summed else kinds.parallel
            for each in range(1 + maps[0].n_dims)
        ],
    )
    _copy_body(op, partial.operation)
    return partial.result


def _expand(value: ir.Value, axis: int, parts: int) -> ir.Value:
    shape = list(value.type.shape)
    groups = [[i + (i > axis)] if i != axis else [i, i + 1] for i in range(len(shape))]
    shape[axis : axis + 1] = parts, shape[axis] // parts
    return tensor.expand_shape(
        tensor_type(shape, value.type.element_type), value, groups, [], shape
    )


def _with_first_loop(old: ir.AffineMap, axis: int) -> ir.AffineMap:
    subscripts = [each.shift_dims(old.n_dims, 1) for each in old.results]
    subscripts.insert(axis, ir.AffineDimExpr.get(0))
    return ir.AffineMap.get(1 + old.n_dims, 0, subscripts)


def _copy_body(source: ir.Operation, target: ir.Operation) -> None:
    body = mlir.body(source)
    block = target.regions[0].blocks.append(*(each.type for each in body.arguments))
    copies = dict(zip(body.arguments, block.arguments, strict=True))
    with ir.InsertionPoint(block):
        for op in body.operations:
            copy = copy_onto(op, [copies[each] for each in op.operands])
            copies.update(zip(op.results, copy.results, strict=True))


def _total(partial: ir.Value, init: ir.Value) -> ir.Value:
    """`init` is added by an op of its own, which IREE fuses as it would have without the split."""
    shape, element = init.type.shape, init.type.element_type
    add = arith.addf if isinstance(element, ir.FloatType) else arith.addi
    loops = range(len(shape))
    total = generic([partial], zeros(shape, element), [[len(shape), *loops], loops], add)
    result = tensor.empty(shape, element)
    return generic([total, init], result, [loops] * 3, lambda a, b, _: add(a, b))


def _build_matcher(name: str, op: ir.Operation) -> None:
    """It compares the op's name, attributes, types and body."""
    handle, values = transform.AnyOpType.get(), transform.AnyValueType.get()
    sequence = named_sequence(name, [handle], [handle, values, values])
    with ir.InsertionPoint(sequence.body):
        match = ir.Operation.create(
            "transform.iree.match.cast_compatible_dag_from_root",
            [values, values],
            [sequence.bodyTarget],
            regions=1,
        )
        block = match.regions[0].blocks.append(*(each.type for each in op.operands))
        with ir.InsertionPoint(block):
            copy_onto(op, block.arguments)
            transform.YieldOp([])
        transform.YieldOp([sequence.bodyTarget, *match.results])


def _build_action(name: str, function_name: str) -> None:
    """Inlines the function in the op's place. These ops have no Python classes."""
    handle, values = transform.AnyOpType.get(), transform.AnyValueType.get()
    sequence = named_sequence(name, [handle, values, values], [])
    with ir.InsertionPoint(sequence.body):
        symbol = {"symbol": ir.FlatSymbolRefAttr.get(function_name)}
        lookup = "transform.util.lookup_nearest_symbol_from_self"
        function = ir.Operation.create(lookup, [handle], [], symbol).result
        settings = {
            "inline_call": attributes.flag(),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 1, 1, 1]),
        }
        operands = [*sequence.body.arguments, function]
        ir.Operation.create("transform.util.cast_and_call", [], operands, settings, regions=1)
        transform.YieldOp([])


def _build_entry_point(names: Sequence[str]) -> None:
    handle = transform.AnyOpType.get()
    sequence = named_sequence(_ENTRY_POINT, [handle], [], effect="consumed")
    matchers, actions = (
        ir.ArrayAttr.get([ir.FlatSymbolRefAttr.get(f"{role}_{name}") for name in names])
        for role in ("match", "apply")
    )
    with ir.InsertionPoint(sequence.body):
        transform.ForeachMatchOp(handle, [], sequence.bodyTarget, [], matchers, actions)
        transform.YieldOp([])
