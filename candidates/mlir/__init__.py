"""The process's MLIR context, and the few IR queries that the bindings leave out."""

import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from iree.compiler import ir
from iree.compiler.passmanager import PassManager
from numpy.typing import NDArray

BYTECODE_MAGIC = b"ML\xefR"
# The context has no locks of its own, and the GIL is not enough: running a pass releases it.
_CONTEXT_LOCK = threading.RLock()


@functools.cache
def _shared_context() -> ir.Context:
    context = ir.Context()
    context.enable_multithreading(False)
    return context


@contextmanager
def context() -> Iterator[None]:
    """Makes the shared context current, for one thread at a time. Also works as a decorator."""
    with _CONTEXT_LOCK, _shared_context(), ir.Location.unknown():
        yield


def nested_ops(root: ir.Operation, name: str | None = None) -> Iterator[ir.Operation]:
    """The ops inside `root` at any depth, in source order; with `name`, only those so named."""
    for region in root.regions:
        for block in region.blocks:
            for op in ops_in(block):
                if name is None or op.name == name:
                    yield op
                if len(op.regions):
                    yield from nested_ops(op, name)


def body(op: ir.Operation) -> ir.Block:
    return op.regions[0].blocks[0]


def ops_in(block: ir.Block) -> list[ir.Operation]:
    return [view.operation for view in block.operations]


def body_ops(op: ir.Operation) -> list[ir.Operation]:
    return ops_in(body(op))


def defining_op(value: ir.Value, *names: str) -> ir.Operation | None:
    """None for a block's argument or, if names are given, for an op that has none of them."""
    op = value.owner.operation if isinstance(value, ir.OpResult) else None
    return op if op and (not names or op.name in names) else None


def types_of(values: Iterable[ir.Value]) -> list[ir.Type]:
    return [value.type for value in values]


def enclosing(op: ir.Operation, name: str) -> ir.Operation:
    parent = op.parent
    return parent if parent.name == name else enclosing(parent, name)


def line_of(op: ir.Operation) -> int:
    """In the text that it was parsed from, or 0."""
    return int(getattr(op.location, "start_line", 0))


def text_of(op: ir.Operation) -> str:
    """By itself, with no aliases."""
    return str(op.get_asm(use_local_scope=True))


def printed(op: ir.Operation) -> str:
    """The same for a spec, where values are named after their locations."""
    text = op.get_asm(use_local_scope=True, assume_verified=True, use_name_loc_as_prefix=True)
    return str(text).rstrip()


def symbol_name(op: ir.Operation) -> str:
    return str(ir.StringAttr(op.attributes["sym_name"]).value)


def element_of(value: ir.Value) -> ir.Type:
    """A scalar's is its own type."""
    return getattr(value.type, "element_type", value.type)


def element_type(value: ir.Value) -> str:
    return str(element_of(value))


def signature(inputs: Sequence[ir.Type], results: Sequence[ir.Value] = ()) -> ir.Attribute:
    return ir.TypeAttr.get(ir.FunctionType.get(inputs, types_of(results)))


def is_private(symbol: ir.Operation) -> bool:
    attributes = symbol.attributes
    return "sym_visibility" in attributes and attributes["sym_visibility"].value == "private"


def elements_of(constant: ir.DenseElementsAttr) -> NDArray[Any]:
    """The bindings cannot read most narrow floats, so MLIR widens every float to `f64` first."""
    own = constant.type
    if isinstance(own.element_type, ir.FloatType) and own.element_type.width < 64:
        wide = ir.RankedTensorType.get(own.shape, ir.F64Type.get())
        module = ir.Module.parse(f"""func.func @widened() -> {wide} {{
          %narrow = arith.constant {constant}
          %wide = arith.extf %narrow : {own} to {wide}
          return %wide : {wide}
        }}""")
        PassManager.parse("builtin.module(canonicalize)").run(module.operation)
        constant = next(nested_ops(module.operation, "arith.constant")).attributes["value"]
    return np.array(constant)


@functools.cache
@context()
def bit_width(element_type: str) -> int:
    """IREE stores an index in 64 bits."""
    parsed = ir.Type.parse(element_type)
    if isinstance(parsed, ir.ComplexType):
        return 2 * bit_width(str(parsed.element_type))
    return 64 if isinstance(parsed, ir.IndexType) else int(parsed.width)


def size_in_bytes(flat: ir.VectorType) -> int:
    return int(flat.shape[0] * flat.element_type.width // 8)
