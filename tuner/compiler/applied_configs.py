"""Compiles a model, or its executables, with a spec, and reads back which configs IREE really used.

A matcher that matches nothing is silent, and so is the wrong flag. Only the compiled result shows
that an entry applied.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from candidates import mlir
from candidates.mlir.sequences import APPLIED_MARK
from candidates.recipes.geometry import CHUNK_BYTES
from tuner.compiler.kernels import KernelBuilder
from tuner.failures import Failure
from tuner.program.dispatch import Dispatch, Model
from tuner.program.ranges import Range

_DUMP_FLAG = "--iree-hal-dump-executable-configurations-to"


@dataclass(frozen=True)
class Build:
    file: Path  # it lasts as long as the builder's scratch folder
    applied: dict[str, str]  # the config of each executable that the spec configured


@dataclass(frozen=True)
class Configured:
    """One executable, under anyone's spec."""

    lowerings: frozenset[str]  # the lowering configs on its ops
    is_aligned: bool  # whether each of its tensors is known to start at a multiple of 16 bytes


def failure_in_model(
    builder: KernelBuilder, models: Sequence[Model], dispatch: Dispatch, spec: str | None
) -> Failure | None:
    """A kernel that compiles alone can fail in its model, where its tensors lie at any offset."""
    for model in (model for model in models if model.source.is_model):
        for name in dispatch.executables_in(model.source):
            executable = model.executables().get(name)
            if executable and (failure := builder.check_executable(executable, spec)):
                return Failure(failure.cause, f"within {model.source.name}, {failure.detail}")
    return None


def configure_executable(
    builder: KernelBuilder, executable: str, spec: str
) -> Configured | Failure:
    """Compiles one of a model's own executables to the end."""
    with tempfile.TemporaryDirectory(dir=builder.scratch) as dumps:
        if failure := builder.check_executable(executable, spec, f"{_DUMP_FLAG}={dumps}"):
            return Failure(failure.cause, failure.detail.replace(f"{dumps}/", ""))
        (dump,) = Path(dumps).glob("*.mlir")
        return _configured(dump)


def build_with_spec(
    builder: KernelBuilder, program: Path | str, spec: str, *more: str
) -> Build | Failure:
    file = Path(tempfile.mkdtemp(dir=builder.scratch)) / "program.vmfb"
    with tempfile.TemporaryDirectory(dir=builder.scratch) as dumps:
        flags = f"{_DUMP_FLAG}={dumps}", f"-o={file}", *more
        output = builder.compile(program, spec, flags)
        if isinstance(output, Failure):
            return Failure(output.cause, output.detail.replace(f"{dumps}/", ""))
        marked = (config for dump in Path(dumps).glob("*.mlir") for config in _marked_configs(dump))
        return Build(file, dict(marked))


@mlir.context()
def _configured(dump: Path) -> Configured:
    module = ir.Module.parse(dump.read_text(encoding="utf-8"))
    ops = (op for op in mlir.nested_ops(module.operation) if "lowering_config" in op.attributes)
    bindings = mlir.nested_ops(module.operation, "hal.interface.binding.subspan")
    offsets = (op.opview.byte_offset for op in bindings if op.opview.byte_offset is not None)
    is_aligned = all(Range.of(offset).multiple % CHUNK_BYTES == 0 for offset in offsets)
    return Configured(frozenset(str(op.attributes["lowering_config"]) for op in ops), is_aligned)


@mlir.context()
def _marked_configs(dump: Path) -> list[tuple[str, str]]:
    text = dump.read_text(encoding="utf-8")
    if APPLIED_MARK not in text:
        return []
    module = ir.Module.parse(text)
    executable = mlir.symbol_name(next(mlir.nested_ops(module.operation, "hal.executable")))
    return [
        (executable, str(_compilation_info(op, function)))
        for function in mlir.nested_ops(module.operation, "func.func")
        for op in mlir.nested_ops(function)
        if APPLIED_MARK in op.attributes and "lowering_config" in op.attributes
    ]


def _compilation_info(op: ir.Operation, function: ir.Operation) -> ir.Attribute:
    translation = function.attributes["translation_info"]
    return iree_codegen.CompilationInfoAttr.get(op.attributes["lowering_config"], translation)
