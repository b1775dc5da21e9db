"""Cuts one dispatch out of a model as a program of its own, fused epilogue included."""

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import builtin, flow, func

from candidates import mlir
from candidates.problem import Problem
from candidates.recognition import op_kind, recognize
from tuner.signature import Access, Argument

# Fixed names make equal dispatches of different models equal text, and so one workload.
EXECUTABLE = "dispatch"
KERNEL = "kernel"


def standalone_program(
    export: ir.Operation, function: ir.Operation, arguments: Sequence[Argument]
) -> str:
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        _copy_executable(export, function)
        _build_caller(arguments)
    return str(module.operation.get_asm(use_local_scope=True))


@dataclass(frozen=True)
class Contents:
    function: ir.Operation
    root: ir.Operation
    problem: Problem


def read_program(program: ir.Module) -> Contents:
    """Reads back a program that `standalone_program` wrote."""
    function = next(mlir.nested_ops(program.operation, "func.func"))
    root = next(op for op in mlir.nested_ops(function) if op_kind(op))
    return Contents(function, root, recognize(root))


def _copy_executable(export: ir.Operation, function: ir.Operation) -> None:
    executable = flow.ExecutableOp(EXECUTABLE, sym_visibility="private")
    with ir.InsertionPoint(executable.body.blocks.append()):
        entry = export.clone()
        entry.attributes["sym_name"] = ir.StringAttr.get(KERNEL)
        entry.attributes["function_ref"] = ir.FlatSymbolRefAttr.get(KERNEL)
        with ir.InsertionPoint(builtin.ModuleOp().body):
            function.clone().attributes["sym_name"] = ir.StringAttr.get(KERNEL)
        flow.ExecutableEndOp()


def _build_caller(arguments: Sequence[Argument]) -> None:
    inputs = [each.tensor_type() for each in arguments if each.access is not Access.WRITE]
    results = [each.tensor_type() for each in arguments if each.is_output]
    # Operands come first among a dispatch's arguments, and an updated one is also a result.
    tied = [
        ir.IntegerAttr.get(ir.IndexType.get(), position if each.access is Access.UPDATE else -1)
        for position, each in enumerate(arguments)
        if each.is_output
    ]
    caller = func.FuncOp("main", (inputs, results))
    with ir.InsertionPoint(caller.add_entry_block()):
        entry_points = ir.ArrayAttr.get([ir.SymbolRefAttr.get([EXECUTABLE, KERNEL])])
        call = flow.DispatchOp(
            results,
            [],
            entry_points,
            caller.arguments,
            [],
            [],
            tied_operands=ir.ArrayAttr.get(tied),
        )
        func.ReturnOp(call.results)
