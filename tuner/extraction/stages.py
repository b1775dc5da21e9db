"""Has IREE compile a program part of the way, to see it as one of its stages does."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from iree.compiler import ir

from candidates import mlir
from candidates.mlir import opaque
from tuner.compiler.harness import as_in_model
from tuner.compiler.iree_compile import NO_VERIFIER, Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.extraction.cache import ExtractionCache, Timed
from tuner.extraction.resources import with_dense_constants
from tuner.failures import TRANSIENT_CAUSES, Failure
from tuner.program.source import Source

_INVALID_MODULE = b'"builtin.module"('  # MLIR prints IR that does not verify in its generic form
# Weights play no part in tuning, and would fill this process's memory.
ELIDING_WEIGHTS = (
    "--mlir-elide-elementsattrs-if-larger=4096",
    "--mlir-elide-resource-strings-if-larger=65536",
)


@dataclass(frozen=True)
class Stages:
    toolchain: Toolchain
    compiler: Compiler
    cache: ExtractionCache = field(default_factory=ExtractionCache)

    def flow(self, source: Source) -> Timed[str]:
        """The program with its dispatches formed."""
        flags = [*self.toolchain.flags, "--compile-to=flow", *ELIDING_WEIGHTS]

        def make() -> str:
            # Verifying after every pass takes half of the time, and matters only if one fails.
            output = self.compiler.run(source.program, [*flags, NO_VERIFIER])
            if isinstance(output, Failure) or _INVALID_MODULE in output:
                output = self.compiler.run(source.program, flags)
            if isinstance(output, Failure):
                raise InputError(f"IREE cannot compile {source.name}: {output.detail}")
            return with_dense_constants(output.decode())

        return self.cache.get(source.program, flags, make)

    def executables(self, flow: str) -> dict[str, str]:
        """Each one by name, with the offsets and ranges that its callers give it."""
        flags = [*self.toolchain.flags, "--compile-from=flow", "--compile-to=executable-sources"]

        def make() -> dict[str, str]:
            with tempfile.TemporaryDirectory(prefix="iree-tune-") as folder:
                dump = f"--iree-hal-dump-executable-sources-to={folder}"
                self._compile(flow, [*flags, dump, NO_VERIFIER], keep_output=False)
                texts = [file.read_text(encoding="utf-8") for file in Path(folder).iterdir()]
            with mlir.context():
                return {opaque.executable_name(text): text for text in texts}

        return self.cache.get(flow, flags, make).value

    def configured(self, programs: Sequence[str]) -> list[str | Failure]:
        """The kernel of each standalone dispatch as a spec sees it, with IREE's own config on it.

        They are compiled together, which is many times quicker than one by one.
        """
        if not programs:
            return []
        flags = [*self.toolchain.flags, "--compile-to=executable-configurations"]
        joined = _joined(programs)

        def make() -> dict[str, str]:
            ready = as_in_model(joined, self.toolchain, self.compiler)
            if isinstance(ready, Failure):
                return {"": ready.detail}
            output = self._compile(ready[0], flags + ready[1])
            return {"": output.detail} if isinstance(output, Failure) else _kernels(output)

        kernels = self.cache.get(joined, flags, make).value
        if all(_name(position) in kernels for position in range(len(programs))):
            return [kernels[_name(position)] for position in range(len(programs))]
        if len(programs) == 1:
            return [Failure.of_compile(kernels.get("", "it was folded away"))]
        half = len(programs) // 2
        return [*self.configured(programs[:half]), *self.configured(programs[half:])]

    def _compile(self, text: str, flags: list[str], keep_output: bool = True) -> bytes | Failure:
        """What follows from a compile that crashed or was killed must not outlast this command."""
        output = self.compiler.run(text, flags, keep_output=keep_output)
        if isinstance(output, Failure) and output.cause in TRANSIENT_CAUSES:
            self.cache.invalidate_pending()
        return output


def _name(position: int) -> str:
    return f"dispatch_{position}"


@mlir.context()
def _joined(programs: Sequence[str]) -> str:
    parts: list[str] = []
    for position, program in enumerate(programs):
        module = ir.Module.parse(program)
        executable, caller = mlir.ops_in(module.body)
        old, new = mlir.symbol_name(executable), _name(position)
        ir.SymbolTable.replace_all_symbol_uses(old, new, module.operation)
        ir.SymbolTable.set_symbol_name(executable, new)
        ir.SymbolTable.set_symbol_name(caller, f"main_{position}")
        # Equal executables would be merged, and with them their callers' ranges.
        function = next(mlir.nested_ops(executable, "func.func"))
        function.attributes["iree_tune.position"] = ir.StringAttr.get(new)
        parts += map(mlir.text_of, (executable, caller))
    return "\n".join(parts)


@mlir.context()
def _kernels(output: bytes) -> dict[str, str]:
    module = ir.Module.parse(output)
    return {
        mlir.symbol_name(executable): mlir.text_of(function)
        for executable in mlir.nested_ops(module.operation, "hal.executable")
        for function in mlir.nested_ops(executable, "func.func")
    }
