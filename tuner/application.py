"""Compiles a program with a spec, and reads back which configs IREE really used.

A matcher that matches nothing is silent, and so is the wrong flag. Only the compiled result shows
that an entry applied.
"""

import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from candidates import mlir
from candidates.recipes.recipe import CHUNK_BYTES
from candidates.sequences import APPLIED_MARK
from tuner.failures import Failure
from tuner.kernels import KernelBuilder

_DIVISOR = re.compile(r"udiv = (\d+)|umax = (0)\b")  # `#util.int.assumption` has no Python class


@dataclass(frozen=True)
class Applied:
    config: str
    # Whether each of the executable's tensors is known to start at a multiple of 16 bytes.
    is_aligned: bool


def applied_configs(
    builder: KernelBuilder, program: Path | str, spec: str
) -> dict[str, Applied] | Failure:
    """The config of each executable that the spec configured, if the whole program compiles."""
    with tempfile.TemporaryDirectory(dir=builder.scratch) as name:
        spec_file, dumps = Path(name) / "spec.mlir", Path(name) / "configured"
        spec_file.write_text(spec, encoding="utf-8")
        flags = builder.toolchain.flags_with_spec(spec_file)
        flags.append(f"--iree-hal-dump-executable-configurations-to={dumps}")
        output = builder.compiler.run(program, flags, builder.timeout_s, keep_output=False)
        if isinstance(output, Failure):
            return Failure(output.cause, output.detail.replace(f"{dumps}/", ""))
        return dict(each for dump in dumps.glob("*.mlir") for each in _marked_configs(dump))


@mlir.context()
def _marked_configs(dump: Path) -> list[tuple[str, Applied]]:
    text = dump.read_text(encoding="utf-8")
    if APPLIED_MARK not in text:
        return []
    module = ir.Module.parse(text)
    executable = mlir.symbol_name(next(mlir.nested_ops(module.operation, "hal.executable")))
    return [
        (executable, Applied(str(_compilation_info(op, function)), _is_aligned(function)))
        for function in mlir.nested_ops(module.operation, "func.func")
        for op in mlir.nested_ops(function)
        if APPLIED_MARK in op.attributes and "lowering_config" in op.attributes
    ]


def _compilation_info(op: ir.Operation, function: ir.Operation) -> ir.Attribute:
    translation = function.attributes["translation_info"]
    return iree_codegen.CompilationInfoAttr.get(op.attributes["lowering_config"], translation)


def _is_aligned(function: ir.Operation) -> bool:
    bindings = mlir.nested_ops(function, "hal.interface.binding.subspan")
    offsets = (op.opview.byte_offset for op in bindings)
    return all(_known_divisor(each) % CHUNK_BYTES == 0 for each in offsets if each is not None)


def _known_divisor(offset: ir.Value) -> int:
    """An offset is a constant, or comes with what IREE knows of it at each call."""
    op = offset.owner.operation
    if op.name == "arith.constant":
        return int(op.attributes["value"].value)
    if op.name != "util.assume.int":
        return 1
    found = (
        _DIVISOR.search(str(each)) for each in op.attributes["assumptions"][offset.result_number]
    )
    return math.gcd(*(int(each[1] or each[2]) if each else 1 for each in found))
