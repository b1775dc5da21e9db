"""Writes the part of a spec that IREE's preprocessing runs, which rewrites the chosen products.

It leaves ordinary ops, so the pieces are dispatches like any other.
"""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import transform, util

from candidates import mlir
from candidates.mlir.sequences import REWRITES_ENTRY_POINT, Pair, inline_in_place_of, named_sequence
from candidates.rewrites.copying import copy_ops
from candidates.rewrites.method import Rewrite
from candidates.rewrites.views import with_views_folded
from candidates.spec.text import SEQUENCES_MARK, Section, with_rewrite_entries

MATCH_OP = "transform.iree.match.cast_compatible_dag_from_root"
_PREFIX = "rewrite_"


@mlir.context()
def with_rewrites(spec: str, rewrites: Sequence[Rewrite]) -> str:
    module, names = ir.Module.create(), [f"{_PREFIX}{i}" for i in range(len(rewrites))]
    with ir.InsertionPoint(module.body):
        pairs = list(map(_define, names, rewrites))
    module.operation.attributes[SEQUENCES_MARK] = ir.UnitAttr.get()
    module.operation.verify()
    sections = [Section(mlir.printed(op.operation)) for op in module.body.operations]
    return with_rewrite_entries(spec, sections, pairs)


def has_rewrites(spec: str) -> bool:
    return REWRITES_ENTRY_POINT in spec and _has_entry_point(spec)  # most specs need not be parsed


@mlir.context()
def _has_entry_point(spec: str) -> bool:
    module = ir.Module.parse(spec)
    return REWRITES_ENTRY_POINT in ir.SymbolTable(module.operation)


@mlir.context()
def replacements_in(spec: str) -> str:
    """A program with a function for each rewrite, which holds what takes the product's place."""
    module, program = ir.Module.parse(spec), ir.Module.create()
    with ir.InsertionPoint(program.body):
        for function in mlir.nested_ops(module.operation, "util.func"):
            if mlir.symbol_name(function).startswith(_PREFIX):
                ir.SymbolTable.set_visibility(function.clone(), "public")
    return str(program)


def _define(name: str, rewrite: Rewrite) -> Pair:
    pair = Pair(f"match_{name}", f"apply_{name}")
    holder = ir.Module.parse(rewrite.product.function)
    body = mlir.body(holder.body.operations[0])
    _build_matcher(pair.matcher, body)
    _build_action(pair.action, name)
    op = with_views_folded(body.operations[-1].operands[0].owner.operation)
    types = [each.type for each in op.operands]
    signature = ir.TypeAttr.get(ir.FunctionType.get(types, [op.result.type]))
    block = util.FuncOp(name, signature, sym_visibility="private").body.blocks.append(*types)
    with ir.InsertionPoint(block):
        util.ReturnOp([rewrite.method.build(op, list(block.arguments), rewrite.product.loop)])
    return pair


def _build_matcher(name: str, body: ir.Block) -> None:
    """It compares each op's name, attributes, types and body."""
    handle, values = transform.AnyOpType.get(), transform.AnyValueType.get()
    sequence = named_sequence(name, [handle], [handle, values, values])
    with ir.InsertionPoint(sequence.body):
        match = ir.Operation.create(MATCH_OP, [values, values], [sequence.bodyTarget], regions=1)
        block = match.regions[0].blocks.append(*(each.type for each in body.arguments))
        with ir.InsertionPoint(block):
            copy_ops(
                list(body.operations)[:-1], dict(zip(body.arguments, block.arguments, strict=True))
            )
            transform.YieldOp([])
        transform.YieldOp([sequence.bodyTarget, *match.results])


def _build_action(name: str, function_name: str) -> None:
    handle, values = transform.AnyOpType.get(), transform.AnyValueType.get()
    sequence = named_sequence(name, [handle, values, values], [])
    with ir.InsertionPoint(sequence.body):
        op, inputs, results = sequence.body.arguments
        inline_in_place_of(op, inputs, results, function_name)
        transform.YieldOp([])
