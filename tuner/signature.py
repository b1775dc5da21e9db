"""The buffers that a dispatch function reads and writes."""

import math
from dataclasses import dataclass
from enum import StrEnum

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError

_DISPATCH_TENSOR = "!iree_tensor_ext.dispatch.tensor<"


class Access(StrEnum):
    READ = "readonly"
    WRITE = "writeonly"
    UPDATE = "readwrite"


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    element_type: str
    access: Access

    @property
    def is_output(self) -> bool:
        return self.access is not Access.READ

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def element_bytes(self) -> int:
        return mlir.bit_width(self.element_type) // 8

    def tensor_type(self) -> ir.RankedTensorType:
        return ir.RankedTensorType.get(self.shape, ir.Type.parse(self.element_type))


def read_arguments(function: ir.Operation) -> tuple[Argument, ...]:
    return tuple(_argument(value.type) for value in mlir.body(function).arguments)


def _argument(dispatch_type: ir.Type) -> Argument:
    # The type has no Python class. It prints as <access:tensor type>.
    printed = str(dispatch_type)
    if not printed.startswith(_DISPATCH_TENSOR):
        raise UntunableError("it takes sizes or offsets at run time")
    access, _, bound = printed.removeprefix(_DISPATCH_TENSOR).removesuffix(">").partition(":")
    tensor = ir.Type.parse(bound)
    if not isinstance(tensor, ir.RankedTensorType) or not tensor.has_static_shape:
        raise UntunableError("dynamic shapes are not supported")
    if tensor.encoding is not None:
        raise UntunableError("data-tiled operands are not supported")
    return Argument(tuple(tensor.shape), str(tensor.element_type), Access(access))
