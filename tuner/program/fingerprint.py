"""Tells a dispatch across models and releases of IREE, which rename it and respell its IR."""

import functools
import hashlib

from iree.compiler import ir

from candidates import mlir
from tuner.program.dispatch import Found

_ARITHMETIC = ("arith.", "math.")


@functools.lru_cache(4096)
@mlir.context()
def fingerprint(dispatch: Found) -> str:
    """Of its operands at each size, and of what it computes. It must have cases."""
    module = ir.Module.parse(dispatch.ir)
    kernel = next(mlir.nested_ops(module.operation, "func.func"))
    steps = sorted(step for op in mlir.nested_ops(kernel) if (step := _step(op)))
    operands = sorted(
        [(arg.shape, arg.element_type, str(arg.access)) for arg in case.arguments]
        for case in dispatch.cases
    )
    # Stores hold this, so only numbers, strings, tuples and lists may go into the `repr`.
    return hashlib.sha256(repr((operands, steps)).encode()).hexdigest()[:16]


def _step(op: ir.Operation) -> str | None:
    if "indexing_maps" in op.attributes:
        return " ".join(str(mapping.value) for mapping in op.attributes["indexing_maps"])
    if op.name == "arith.constant":
        return str(op.attributes["value"])
    return op.name if op.name.startswith(_ARITHMETIC) else None
