"""Writes the part of a spec that IREE's preprocessing runs, which rewrites the chosen products.

It leaves ordinary ops, so the pieces are dispatches like any other.
"""

import textwrap
from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import transform, util

from candidates import mlir
from candidates.rewrites.copying import copy_ops
from candidates.rewrites.method import Rewrite
from candidates.rewrites.views import with_views_folded
from candidates.sequences import inline_in_place_of, named_sequence

_ENTRY_POINT = "__transform_main"
_PREFIX = "rewrite_"
_COMMENT = "// Rewrites. IREE's preprocessing runs what follows, before it forms dispatches.\n"


@mlir.context()
def with_rewrites(spec: str, rewrites: Sequence[Rewrite]) -> str:
    """One file serves both of IREE's flags, as each looks for an entry point of its own."""
    if not rewrites:
        return spec
    module, names = ir.Module.create(), [f"{_PREFIX}{i}" for i in range(len(rewrites))]
    with ir.InsertionPoint(module.body):
        for name, rewrite in zip(names, rewrites, strict=True):
            _define(name, rewrite)
        _build_entry_point(names)
    module.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
    module.operation.verify()
    texts = (op.get_asm(use_local_scope=True).rstrip() for op in module.body.operations)
    body = textwrap.indent(_COMMENT + "\n\n".join(texts), "  ")
    return f"{spec.rstrip().removesuffix('}')}\n{body}\n}}\n"


def has_rewrites(spec: str) -> bool:
    return _ENTRY_POINT in spec and _has_entry_point(spec)  # most specs need not be parsed


@mlir.context()
def _has_entry_point(spec: str) -> bool:
    module = ir.Module.parse(spec)
    return _ENTRY_POINT in ir.SymbolTable(module.operation)


@mlir.context()
def replacements_in(spec: str) -> str:
    """A program with a function for each rewrite, which holds what takes the product's place."""
    module, program = ir.Module.parse(spec), ir.Module.create()
    with ir.InsertionPoint(program.body):
        for function in mlir.nested_ops(module.operation, "util.func"):
            if mlir.symbol_name(function).startswith(_PREFIX):
                ir.SymbolTable.set_visibility(function.clone(), "public")
    return str(program)


def _define(name: str, rewrite: Rewrite) -> None:
    holder = ir.Module.parse(rewrite.product.function)
    body = mlir.body(holder.body.operations[0])
    _build_matcher(f"match_{name}", body)
    _build_action(f"apply_{name}", name)
    op = with_views_folded(body.operations[-1].operands[0].owner.operation)
    types = [each.type for each in op.operands]
    signature = ir.TypeAttr.get(ir.FunctionType.get(types, [op.result.type]))
    block = util.FuncOp(name, signature, sym_visibility="private").body.blocks.append(*types)
    with ir.InsertionPoint(block):
        util.ReturnOp([rewrite.method.build(op, list(block.arguments), rewrite.product.loop)])


def _build_matcher(name: str, body: ir.Block) -> None:
    """It compares each op's name, attributes, types and body."""
    handle, values = transform.AnyOpType.get(), transform.AnyValueType.get()
    sequence = named_sequence(name, [handle], [handle, values, values])
    with ir.InsertionPoint(sequence.body):
        match = ir.Operation.create(
            "transform.iree.match.cast_compatible_dag_from_root",
            [values, values],
            [sequence.bodyTarget],
            regions=1,
        )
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
