"""Cuts one dispatch out of a model as a program of its own, fused epilogue included."""

from collections.abc import Mapping
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import arith, builtin, flow, func

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem.recognition import roots_of
from tuner.program.ranges import Range
from tuner.program.signature import (
    Access,
    Argument,
    dynamic_sizes,
    is_buffer,
    scalars_of,
    workload_of,
)
from tuner.program.sizing import origin

# Fixed names make equal dispatches of different models equal text, and so one workload.
EXECUTABLE = "dispatch"
KERNEL = "kernel"


def standalone_program(
    export: ir.Operation, function: ir.Operation, ranges: Mapping[int, Range]
) -> str:
    """`ranges` are what the model assumes of the workload. IREE shapes the kernel by them."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        add_dispatch(export, function, ranges, EXECUTABLE, KERNEL, "main")
    return mlir.text_of(module.operation)


def add_dispatch(
    export: ir.Operation,
    function: ir.Operation,
    ranges: Mapping[int, Range],
    executable: str,
    kernel: str,
    caller: str,
) -> None:
    """Builds a copy of the executable, and a function that calls it once, under these names."""
    made = flow.ExecutableOp(executable, sym_visibility="private")
    with ir.InsertionPoint(made.body.blocks.append()):
        entry = export.clone()
        entry.attributes["sym_name"] = ir.StringAttr.get(kernel)
        entry.attributes["function_ref"] = ir.FlatSymbolRefAttr.get(kernel)
        with ir.InsertionPoint(builtin.ModuleOp().body):
            function.clone().attributes["sym_name"] = ir.StringAttr.get(kernel)
        flow.ExecutableEndOp()
    workload = len(mlir.body(export).arguments) if len(export.regions[0].blocks) else 0
    _build_caller(caller, ir.SymbolRefAttr.get([executable, kernel]), function, ranges, workload)


@dataclass(frozen=True)
class Contents:
    function: ir.Operation
    kind: str
    root: ir.Operation


def read_program(program: ir.Module) -> Contents:
    """Reads back a program that `standalone_program` wrote for a tunable dispatch."""
    function = next(mlir.nested_ops(program.operation, "func.func"))
    kind, roots = roots_of(function)
    return Contents(function, kind, roots[-1])


def _build_caller(
    name: str, callee: ir.Attribute, function: ir.Operation, ranges: Mapping[int, Range], count: int
) -> None:
    parameters, scalars = list(mlir.body(function).arguments), scalars_of(function)
    buffers = {
        parameter: Argument.of(parameter.type) for parameter in parameters if is_buffer(parameter)
    }
    # Operands come first among a dispatch's arguments, and an updated one is also a result.
    operands = [p for p in parameters if p in scalars or buffers[p].access is not Access.WRITE]
    outputs = [buffer for buffer, argument in buffers.items() if argument.is_output]
    tied = [operands.index(output) if output in operands else -1 for output in outputs]
    inputs, results = (
        [buffers[value].tensor_type() if value in buffers else value.type for value in side]
        for side in (operands, outputs)
    )
    caller, index = func.FuncOp(name, (inputs, results)), ir.IndexType.get()
    with ir.InsertionPoint(caller.add_entry_block()):
        given = dict(zip(operands, caller.arguments, strict=True))
        workload = {position: origin(size) for position, size in workload_of(function).items()}
        for size, assumed in {workload[i]: ranges[i] for i in workload if i in ranges}.items():
            if size in given:
                given[size] = assumed.assume(given[size])

        def passed(size: ir.Value | None) -> ir.Value:
            if size is None:  # nothing depends on it
                return arith.constant(index, 1)
            if origin(size) in given and origin(size).type == index:
                return given[origin(size)]
            assumed = Range.of(origin(size))
            if assumed.least != assumed.most:
                raise UntunableError("it computes the sizes of its own operands")
            return arith.constant(index, assumed.least)

        def sizes_of(tensors: list[ir.Value]) -> list[ir.Value]:
            return [passed(size) for tensor in tensors for size in dynamic_sizes(tensor)]

        call = flow.DispatchOp(
            results,
            [passed(workload.get(position)) for position in range(count)],
            ir.ArrayAttr.get([callee]),
            list(given.values()),
            sizes_of([operand for operand in operands if operand in buffers]),
            sizes_of(outputs),
            tied_operands=ir.ArrayAttr.get([ir.IntegerAttr.get(index, i) for i in tied]),
        )
        func.ReturnOp(call.results)
