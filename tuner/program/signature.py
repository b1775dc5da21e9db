"""The buffers that a dispatch function reads and writes, and the numbers that it takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir import opaque
from tuner.program.sizing import Number, Sizer

_SCALAR_TYPES = ("index", "i32", "i64", "f32")
_ORDINAL = "iree_tensor_ext.dispatch.workload.ordinal"


class Access(StrEnum):
    READ = "readonly"
    WRITE = "writeonly"
    UPDATE = "readwrite"


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]  # a dynamic size is negative
    element_type: str
    access: Access

    @staticmethod
    def of(dispatch_type: ir.Type) -> "Argument":
        access, tensor = opaque.dispatch_tensor(dispatch_type)
        if not isinstance(tensor, ir.RankedTensorType) or tensor.encoding is not None:
            raise UntunableError("data-tiled operands are not supported")
        return Argument(tuple(tensor.shape), str(tensor.element_type), Access(access))

    @property
    def is_output(self) -> bool:
        return self.access is not Access.READ

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def element_bytes(self) -> int:
        return math.ceil(mlir.bit_width(self.element_type) / 8)

    def tensor_type(self) -> ir.RankedTensorType:
        return ir.RankedTensorType.get(self.shape, ir.Type.parse(self.element_type))

    def dispatch_type(self) -> ir.Type:
        return ir.Type.parse(f"{opaque.DISPATCH_TENSOR}<{self.access}:{self.tensor_type()}>")


def is_buffer(value: ir.Value) -> bool:
    return str(value.type).startswith(opaque.DISPATCH_TENSOR)


def buffers_of(function: ir.Operation) -> list[ir.Value]:
    return list(filter(is_buffer, mlir.body(function).arguments))


def scalars_of(function: ir.Operation) -> list[ir.Value]:
    scalars = [argument for argument in mlir.body(function).arguments if not is_buffer(argument)]
    for scalar in scalars:
        if str(scalar.type) not in _SCALAR_TYPES:
            raise UntunableError(f"it takes a value of type {scalar.type} at run time")
    return scalars


def workload_of(function: ir.Operation) -> dict[int, ir.Value]:
    """The sizes that the number of workgroups is computed from, by their position."""
    ordinals = mlir.nested_ops(function, _ORDINAL)
    return {op.attributes["ordinal"].value: op.operands[0] for op in ordinals}


def dynamic_sizes(buffer: ir.Value) -> list[ir.Value]:
    ties = (use.owner.operation for use in buffer.uses)
    return next((list(op.operands)[1:] for op in ties if op.name == "flow.dispatch.tie_shape"), [])


def sizer_for(function: ir.Operation, scalars: Sequence[Number]) -> Sizer:
    return Sizer(dict(zip(scalars_of(function), scalars, strict=True)))


def read_arguments(function: ir.Operation, scalars: Sequence[Number] = ()) -> tuple[Argument, ...]:
    """Their sizes are those that the function has when it is called with these numbers."""
    sizer, arguments = sizer_for(function, scalars), []
    for buffer in buffers_of(function):
        argument, sizes = Argument.of(buffer.type), dynamic_sizes(buffer)
        if len(sizes) != sum(size < 0 for size in argument.shape):
            raise UntunableError("it does not say how large its operands are")
        arguments.append(replace(argument, shape=sizer.fill(argument.shape, sizes)))
    return tuple(arguments)
