"""Compiles a harness, with or without a spec, into a kernel that a device can load."""

import hashlib
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from candidates.rewrites.preprocessing import has_rewrites
from tuner.compiler import harness
from tuner.compiler.iree_compile import NO_VERIFIER, ONE_THREAD, Compiler
from tuner.compiler.ptx_cache import PtxCache
from tuner.compiler.toolchain import HOST, STACK_USAGE_FLAG, Toolchain
from tuner.failures import Failure

_TRIAL_FLAGS = f"--compile-from={harness.STAGE}", ONE_THREAD
_THREAD_STACK_KIB = 128  # the runtime's default for --task_worker_stack_size
_FRAME_KIB = 112  # the rest is for the runtime, the kernel's callees and a signal handler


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


def dump_flags(toolchain: Toolchain, folder: Path, stack: bool, ptx: bool) -> list[str]:
    """They make a compile write what `check_dumps` reads."""
    if stack and toolchain.target == HOST:
        return [f"{STACK_USAGE_FLAG}={folder / 'kernel.stack'}"]
    return [f"--iree-hal-dump-executable-binaries-to={folder}"] if ptx else []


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
        binary = self.compile(program, spec, _TRIAL_FLAGS, limits_stack=True)
        return binary if isinstance(binary, Failure) else Kernel(binary)

    def check_executable(self, executable: str, spec: str | None, *more: str) -> Failure | None:
        """Whether one of a model's own executables compiles."""
        flags = "--compile-mode=hal-executable", ONE_THREAD, *more
        result = replace(self, ptx_cache=None).compile(executable, spec, flags, limits_stack=True)
        return result if isinstance(result, Failure) else None

    def compile(
        self, program: Path | str, spec: str | None, more: Sequence[str], limits_stack: bool = False
    ) -> bytes | Failure:
        """A spec goes through the same flag that the user will pass."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            folder, flags = Path(name), self.toolchain.flags
            if spec is not None:
                (folder / "spec.mlir").write_text(spec, encoding="utf-8")
                flags = self.toolchain.flags_with_spec(folder / "spec.mlir", has_rewrites(spec))
            if not self.verify_ir:
                flags.append(NO_VERIFIER)
            # IREE's own default is what users have anyway, so only a spec's kernel is refused.
            limits_stack &= spec is not None
            flags += dump_flags(self.toolchain, folder, limits_stack, bool(self.ptx_cache))
            binary = self.compiler.run(program, [*flags, *more], self.timeout_s)
            return binary if isinstance(binary, Failure) else self.check_dumps(folder) or binary

    def check_dumps(self, folder: Path) -> Failure | None:
        """Has the driver compile any PTX, and refuses a stack frame that is too large."""
        for ptx in folder.glob("*.ptx"):
            if self.ptx_cache and (failure := self.ptx_cache.add(ptx.read_bytes(), self.timeout_s)):
                return failure
        return next(map(_stack_overflow, folder.glob("*.stack")), None)


def _stack_overflow(usage: Path) -> Failure | None:
    """IREE bounds a CPU kernel's buffers, but not the registers that LLVM spills.

    A run cannot show that they fit: `local-sync` has a far larger stack, and a frame can reach past
    the guard page without a fault. The file has each function's name, frame size and kind.
    """
    frames = (int(line.split()[-2]) for line in usage.read_bytes().splitlines())
    if (kib := math.ceil(max(frames, default=0) / 1024)) <= _FRAME_KIB:
        return None
    return Failure.of_compile(
        f"it needs {kib} KiB of stack, and could overflow the {_THREAD_STACK_KIB} KiB of "
        f"local-task's threads, of which a kernel may take {_FRAME_KIB}"
    )
