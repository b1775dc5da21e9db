"""Compiles a search's candidates in processes that stay up, and write the specs themselves."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler import stack
from tuner.compiler.embedded import EmbeddedCompiler
from tuner.compiler.harness import STAGE
from tuner.compiler.iree_compile import ONE_THREAD, Compiler, timed_out
from tuner.compiler.kernels import DUMP_BINARIES_FLAG, Kernel, KernelBuilder
from tuner.compiler.toolchain import HOST, Toolchain
from tuner.failures import Cause, Failure
from tuner.system.out_of_memory import OutOfMemoryError
from tuner.system.worker import WorkerError, WorkerPool, WorkerTimeoutError


class TrialBuilder(Protocol):
    """Any thread may call it. Closing it cuts short whatever it is building."""

    def build(self, harness: str, entry: SpecEntry) -> Kernel | Failure: ...

    def close(self) -> None: ...


class WarmBuilder:
    """It gives the very binaries of stock `iree-compile`, which has the last word on a failure."""

    def __init__(self, stock: KernelBuilder, jobs: int) -> None:
        self._stock = replace(stock, compiler=Compiler(), verify_ir=False)
        factory = functools.partial(_WarmCompiler, stock.toolchain, stock.scratch)
        self._workers = WorkerPool(factory, jobs, {"OPENBLAS_NUM_THREADS": "1"})

    def build(self, harness: str, entry: SpecEntry) -> Kernel | Failure:
        stock = self._stock
        try:
            compiled = self._workers.call(stock.timeout_s, _WarmCompiler.compile, harness, entry)
        except WorkerTimeoutError:
            return timed_out(stock.timeout_s)
        except WorkerError:
            compiled = None
        if compiled is None:
            try:
                return stock.build(harness, render_spec([entry]))
            except OutOfMemoryError as error:  # one config can unroll without end
                return Failure(Cause.COMPILE_CRASH, str(error))
        if isinstance(compiled, Failure):
            return compiled
        binary, ptx = compiled
        return stock.cache_ptx(ptx) or Kernel(binary)

    def close(self) -> None:
        self._stock.compiler.close()
        self._workers.close()


class _WarmCompiler:
    """Lives in a worker process."""

    def __init__(self, toolchain: Toolchain, scratch: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._spec = self._folder / "spec.mlir"
        flags = [*toolchain.flags_with_spec(self._spec), ONE_THREAD]
        if toolchain.driver == "cuda":
            flags.append(f"{DUMP_BINARIES_FLAG}={self._folder}")
        self._usage = self._folder / "stack-usage" if toolchain.target == HOST else None
        if self._usage:
            flags.append(f"{stack.USAGE_FLAG}={self._usage}")
        self._compiler = EmbeddedCompiler(flags)

    def compile(self, harness: str, entry: SpecEntry) -> tuple[bytes, list[bytes]] | Failure | None:
        """The binary, and any PTX in it. None if it does not compile."""
        for each in self._folder.iterdir():
            each.unlink()
        self._spec.write_text(render_spec([entry]), encoding="utf-8")
        if (binary := self._compiler.compile(harness, STAGE)) is None:
            return None
        if self._usage and (failure := stack.overflow(self._usage)):
            return failure
        return binary, [each.read_bytes() for each in self._folder.glob("*.ptx")]
