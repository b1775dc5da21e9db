"""Proves a finished spec on the user's own inputs.

A matcher that matches nothing is silent, and so is the wrong flag. Only the compiled result shows
that an entry applied.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from candidates import mlir
from candidates.spec import APPLIED_MARK
from tuner.entry import Entry
from tuner.failures import Failure
from tuner.inputs.source import Source
from tuner.kernels import Kernel
from tuner.lab import Lab


@dataclass(frozen=True)
class Application:
    """What compiling one input with a spec did."""

    configs: dict[str, str]  # by executable, for those that the spec configured
    failure: Failure | None


def prove(
    lab: Lab, spec: str, entries: Sequence[Entry], sources: Sequence[Source]
) -> dict[Entry, str]:
    """The entries that fail, each with the reason."""
    applications = lab.compile_pool.map(lambda source: apply_spec(lab, spec, source), sources)
    faults = dict(_changed_kernels(lab, spec, entries))
    for source, application in zip(sources, applications, strict=True):
        faults.update(_faults_in(source, application, entries))
    return faults


def apply_spec(lab: Lab, spec: str, source: Source) -> Application:
    """Compiles the whole input, as the user will, and reads back the configs that IREE used."""
    builder = lab.builder
    with tempfile.TemporaryDirectory(dir=builder.scratch) as name:
        spec_file, dumps = Path(name) / "spec.mlir", Path(name) / "configured"
        spec_file.write_text(spec, encoding="utf-8")
        flags = builder.toolchain.flags_with_spec(spec_file)
        flags.append(f"--iree-hal-dump-executable-configurations-to={dumps}")
        output = builder.compiler.run(source.program, flags, keep_output=False)
        configs = dict(each for dump in dumps.glob("*.mlir") for each in _applied_configs(dump))
    return Application(configs, output if isinstance(output, Failure) else None)


@mlir.context()
def _applied_configs(dump: Path) -> list[tuple[str, str]]:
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
    lowering, translation = (
        op.attributes["lowering_config"],
        function.attributes["translation_info"],
    )
    return iree_codegen.CompilationInfoAttr.get(lowering, translation)


def _faults_in(
    source: Source, application: Application, entries: Sequence[Entry]
) -> Iterator[tuple[Entry, str]]:
    expected = {
        site.executable: entry
        for entry in entries
        for reached in entry.reached
        for site in reached.dispatch.sites
        if site.source == source
    }
    for executable, entry in expected.items():
        if application.failure:
            yield entry, f"{source.name} does not compile with the spec ({application.failure})"
        elif application.configs.get(executable) != entry.config:
            yield entry, f"its entry did not apply to {executable} in {source.name}"
    for executable, config in application.configs.items():
        for entry in entries:
            if executable not in expected and entry.config == config:
                yield entry, f"its entry also reaches {executable}, which was not verified"


def _changed_kernels(lab: Lab, spec: str, entries: Sequence[Entry]) -> Iterator[tuple[Entry, str]]:
    """The whole spec must give each dispatch the very binary that was verified and timed."""
    pairs = [(entry, reached) for entry in entries for reached in entry.reached]
    kernels = lab.compile_pool.map(lambda pair: lab.builder.build(pair[1].harness, spec), pairs)
    for (entry, reached), kernel in zip(pairs, kernels, strict=True):
        if not (isinstance(kernel, Kernel) and kernel.digest == reached.standing.digest):
            yield entry, f"the spec does not give {reached.dispatch.name} the verified kernel"
