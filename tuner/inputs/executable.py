"""Reads the executables and benchmarks that IREE dumps, by turning them back into dispatches.

A dumped kernel finds its buffers through bindings, and may have a config on it already.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from iree.compiler import ir
from iree.compiler.dialects import builtin, flow

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir import attributes
from tuner.errors import InputError
from tuner.program.ranges import Range
from tuner.program.signature import Access, Argument, is_buffer, workload_of
from tuner.program.slicing import add_dispatch
from tuner.program.source import Source

_BINDING = "hal.interface.binding.subspan"
_LOAD, _STORE = "iree_codegen.load_from_buffer", "iree_codegen.store_to_buffer"
_ALIASES = ("amdgpu.fat_raw_buffer_cast", "memref.assume_alignment", "memref.cast")
_RESHAPES = ("memref.expand_shape", "memref.collapse_shape")
_CONFIGS = ("translation_info", "lowering_config", attributes.DECOMPOSITION, "root_op")


def is_dump(text: str) -> bool:
    return "hal.executable.variant" in text and "flow.dispatch " not in text


@mlir.context()
def read_dump(path: Path, text: str) -> Source:
    try:
        dumped = ir.Module.parse(text)
    except ir.MLIRError as error:
        cause = error.error_diagnostics[0].message
        raise InputError(f"IREE cannot read {path}: {cause}.") from error
    module, names = ir.Module.create(), set()
    try:
        for function in list(mlir.nested_ops(dumped.operation, "func.func")):
            name = mlir.symbol_name(function)
            if name not in names and any(mlir.nested_ops(function, _BINDING)):
                names.add(name)
                _add(function, name, module)
    except UntunableError as reason:
        raise InputError(f"Cannot tune {path}: {reason}. Give the model itself.") from reason
    if not names:
        raise InputError(f"{path} is compiled too far. Dump executable sources or benchmarks.")
    return Source(str(path), mlir.text_of(module.operation))


def _add(function: ir.Operation, name: str, module: ir.Module) -> None:
    for op in (function, *mlir.nested_ops(function)):
        for key in _CONFIGS:
            if key in op.attributes:
                del op.attributes[key]
    workload = workload_of(function)
    ranges = {position: Range.of(size) for position, size in workload.items()}
    _take_arguments(function, workload)
    holder = builtin.ModuleOp(ip=False)
    with ir.InsertionPoint(holder.body):
        export = _export(name, max(workload, default=-1) + 1)
    with ir.InsertionPoint(module.body):
        add_dispatch(export, function, ranges, f"{name}_executable", name, f"call_{name}")


def _take_arguments(function: ir.Operation, workload: dict[int, ir.Value]) -> None:
    block, here = mlir.body(function), ir.Location.unknown()
    for size in dict.fromkeys(workload.values()):
        size.replace_all_uses_with(block.add_argument(size.type, here))
    bindings = [(op, _argument(op.result)) for op in mlir.nested_ops(function, _BINDING)]
    for binding, argument in sorted(bindings, key=lambda pair: pair[1].access is Access.WRITE):
        buffer = block.add_argument(argument.dispatch_type(), here)
        sizes = binding.opview.dynamic_dims
        if len(sizes):
            with ir.InsertionPoint(binding):
                buffer = flow.DispatchTieShapeOp(buffer, sizes).result
        if is_buffer(binding.result):
            binding.result.replace_all_uses_with(buffer)
        for access, views in list(_accesses(binding.result, ())):
            with ir.InsertionPoint(access):
                _rewrite(access, views, buffer, argument, list(sizes))
    for op in reversed(mlir.ops_in(block)):
        if len(op.results) and not any(list(result.uses) for result in op.results):
            op.erase()
    if any(mlir.nested_ops(function, "hal.interface.constant.load")):
        raise UntunableError("its kernel takes numbers other than sizes")
    function.attributes["function_type"] = mlir.signature(list(block.arguments.types))


def _argument(binding: ir.Value) -> Argument:
    if is_buffer(binding):
        return Argument.of(binding.type)
    argument = Argument(tuple(binding.type.shape), str(binding.type.element_type), Access.READ)
    accesses = list(_accesses(binding, ()))
    if all(op.name == _LOAD for op, _ in accesses):
        return argument
    is_whole = all(
        op.name == _STORE and all(view.name in _RESHAPES for view in views)
        for op, views in accesses
    )
    return replace(argument, access=Access.WRITE if is_whole else Access.UPDATE)


def _accesses(
    memory: ir.Value, views: tuple[ir.Operation, ...]
) -> Iterator[tuple[ir.Operation, tuple[ir.Operation, ...]]]:
    """Each load and store of some memory, with the views that lead to it."""
    for op in [use.owner.operation for use in memory.uses]:
        if op.name in (_LOAD, _STORE):
            yield op, views
        elif op.name in (*_ALIASES, *_RESHAPES, "memref.subview"):
            yield from _accesses(op.result, views if op.name in _ALIASES else (*views, op))
        else:
            raise UntunableError(f"its kernel reaches memory through {op.name}")


def _rewrite(
    access: ir.Operation,
    views: Sequence[ir.Operation],
    buffer: ir.Value,
    argument: Argument,
    sizes: list[ir.Value],
) -> None:
    """Loads or stores the same elements as a dispatch does, with the views done on tensors."""
    rank, tensor = len(argument.shape), argument.tensor_type()
    window = {
        "static_offsets": [0] * rank,
        "static_sizes": argument.shape,
        "static_strides": [1] * rank,
    }
    moving: list[list[ir.Value]] = [[], sizes, []]
    if views and views[0].name == "memref.subview":
        part, *views = views
        window = {name: list(part.attributes[name]) for name in window}
        moving = [list(part.opview.offsets), list(part.opview.sizes), list(part.opview.strides)]
        tensor = _as_tensor(part.result.type)
    if any(view.name not in _RESHAPES for view in views):
        raise UntunableError("its kernel slices a buffer that it has reshaped")

    def create(name: str, results: list[ir.Type], *groups: list[ir.Value]) -> ir.Operation:
        settings = {key: ir.DenseI64ArrayAttr.get(list(sizes)) for key, sizes in window.items()}
        settings["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(list(map(len, groups)))
        operands = [value for group in groups for value in group]
        return ir.Operation.create(
            f"iree_tensor_ext.dispatch.tensor.{name}", results, operands, settings
        )

    if access.name == _LOAD:
        value = create("load", [tensor], [buffer], sizes, *moving).result
        for view in views:
            value = _reshaped(value, view, _as_tensor(view.result.type))
        access.result.replace_all_uses_with(value)
    else:
        value = access.operands[0]
        for view in reversed(views):
            value = _reshaped(value, view, _as_tensor(view.operands[0].type))
        create("store", [], [value], [buffer], sizes, *moving)
    access.erase()


def _reshaped(value: ir.Value, view: ir.Operation, to: ir.RankedTensorType) -> ir.Value:
    settings = {"reassociation": view.attributes["reassociation"]}
    if to.rank < value.type.rank:
        return ir.Operation.create("tensor.collapse_shape", [to], [value], settings).result
    sizes = list(view.operands)[1:]
    if len(sizes) != sum(size < 0 for size in to.shape):
        raise UntunableError("its kernel stores through a view of dynamic size")
    settings["static_output_shape"] = ir.DenseI64ArrayAttr.get(to.shape)
    return ir.Operation.create("tensor.expand_shape", [to], [value, *sizes], settings).result


def _as_tensor(memory: ir.MemRefType) -> ir.RankedTensorType:
    return ir.RankedTensorType.get(memory.shape, memory.element_type)


def _export(name: str, workload: int) -> ir.Operation:
    export = flow.ExecutableExportOp(name, ir.FlatSymbolRefAttr.get(name)).operation
    index = ir.IndexType.get()
    block = export.regions[0].blocks.append(*[index] * workload)
    with ir.InsertionPoint(block):
        counting = "iree_tensor_ext.dispatch.workgroup_count_from_slice"
        flow.ReturnOp(ir.Operation.create(counting, [index] * 3, list(block.arguments)).results)
    return export
