"""Compiles a harness, with or without a spec, into a kernel that a device can load."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from candidates.rewrites.preprocessing import has_rewrites
from tuner.compiler import harness, stack
from tuner.compiler.iree_compile import NO_VERIFIER, ONE_THREAD, Compiler
from tuner.compiler.ptx_cache import PtxCache
from tuner.compiler.toolchain import HOST, Toolchain
from tuner.failures import Failure

DUMP_BINARIES_FLAG = "--iree-hal-dump-executable-binaries-to"
_TRIAL_FLAGS = f"--compile-from={harness.STAGE}", ONE_THREAD


@dataclass(frozen=True)
class Kernel:
    binary: bytes
    node: str = field(default="", compare=False)  # of a cluster, whose driver has its PTX cached

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.binary).hexdigest()


def trial_flags(toolchain: Toolchain, spec: Path | None) -> list[str]:
    flags = toolchain.flags_with_spec(spec) if spec else toolchain.flags
    return [*flags, *_TRIAL_FLAGS]


@dataclass(frozen=True)
class KernelBuilder:
    toolchain: Toolchain
    compiler: Compiler
    scratch: Path
    timeout_s: float | None = None
    ptx_cache: PtxCache | None = None
    # MLIR's verifier takes a fifth of a compile and never changes the binary. A search does
    # without it, and the finalists are compiled again with it.
    verify_ir: bool = True

    def build(self, program: str, spec: str | None) -> Kernel | Failure:
        binary = self._compile_within_stack(program, spec, _TRIAL_FLAGS)
        return binary if isinstance(binary, Failure) else Kernel(binary)

    def check_executable(self, executable: str, spec: str | None, *more: str) -> Failure | None:
        """Whether one of a model's own executables compiles."""
        flags = "--compile-mode=hal-executable", ONE_THREAD, *more
        result = replace(self, ptx_cache=None)._compile_within_stack(executable, spec, flags)
        return result if isinstance(result, Failure) else None

    def compile(
        self, program: Path | str, spec: str | None, more: Sequence[str]
    ) -> bytes | Failure:
        """A spec goes through the same flag that the user will pass."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            folder, flags = Path(name), self.toolchain.flags
            if spec is not None:
                (folder / "spec.mlir").write_text(spec, encoding="utf-8")
                flags = self.toolchain.flags_with_spec(folder / "spec.mlir", has_rewrites(spec))
            if not self.verify_ir:
                flags.append(NO_VERIFIER)
            if self.ptx_cache:
                flags.append(f"{DUMP_BINARIES_FLAG}={folder}")
            binary = self.compiler.run(program, [*flags, *more], self.timeout_s)
            if isinstance(binary, Failure):
                return binary
            return self.cache_ptx(map(Path.read_bytes, folder.glob("*.ptx"))) or binary

    def cache_ptx(self, modules: Iterable[bytes]) -> Failure | None:
        for each in modules:
            if self.ptx_cache and (failure := self.ptx_cache.add(each, self.timeout_s)):
                return failure
        return None

    def _compile_within_stack(
        self, program: str, spec: str | None, more: Sequence[str]
    ) -> bytes | Failure:
        """IREE's own default is what users have anyway, so only a spec's kernel is refused."""
        if spec is None or self.toolchain.target != HOST:
            return self.compile(program, spec, more)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            usage = Path(folder, "stack-usage")
            usage.touch()  # LLVM writes nothing for a program with no kernel
            binary = self.compile(program, spec, [*more, f"{stack.USAGE_FLAG}={usage}"])
            return binary if isinstance(binary, Failure) else stack.overflow(usage) or binary
