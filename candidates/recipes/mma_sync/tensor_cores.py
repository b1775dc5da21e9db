"""The forms of `mma.sync`, as data."""

from enum import IntEnum
from typing import NamedTuple

from candidates.problem import ElementTypes
from candidates.target import GpuTarget

WARP_SIZE = 32
MMA_ROWS, MMA_COLUMNS = 16, 8  # of every form


class TensorCore(NamedTuple):
    ptx_type: str
    k: int  # how far one instruction reaches, which is a slice
    accumulator: str


# By the type of an input.
TENSOR_CORES = {
    "f16": TensorCore("f16", 16, "f32"),
    "bf16": TensorCore("bf16", 16, "f32"),
    "f32": TensorCore("tf32", 8, "f32"),
    "i8": TensorCore("s8", 32, "i32"),
    "f8E4M3FN": TensorCore("e4m3", 32, "f32"),
    "f8E5M2": TensorCore("e5m2", 32, "f32"),
}


class Cache(IntEnum):
    """The nearest cache that keeps what a `cp.async` of a whole chunk reads."""

    l2 = 0
    l1 = 1


def has_tensor_core(target: GpuTarget, types: ElementTypes) -> bool:
    """Only 8-bit floats may be mixed, and only the targets that IREE gives them have those."""
    lhs, rhs = map(TENSOR_CORES.get, types.inputs)
    if not (target.has_cp_async and lhs and rhs and lhs.accumulator == types.accumulator):
        return False
    if types.is_fp8:
        return types.rhs.startswith("f8") and any(mma.types.is_fp8 for mma in target.intrinsics)
    return lhs == rhs
