"""Compiles a search's candidates in processes that stay up, and write the specs themselves."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.embedded import EmbeddedCompiler
from tuner.compiler.harness import STAGE
from tuner.compiler.iree_compile import ONE_THREAD, Compiler, timed_out
from tuner.compiler.kernels import Kernel, KernelBuilder, dump_flags
from tuner.compiler.toolchain import Toolchain
from tuner.errors import OutOfMemoryError
from tuner.failures import Cause, Failure
from tuner.system.worker import WorkerError, WorkerPool, WorkerTimeoutError


class TrialBuilder(Protocol):
    """Any thread may call it. Closing it cuts short whatever it is building."""

    def build(self, harness: str, entry: SpecEntry) -> Kernel | Failure: ...

    def close(self) -> None: ...


class WarmBuilder:
    """It gives the very binaries of stock `iree-compile`, which has the last word on a failure."""

    def __init__(self, stock: KernelBuilder, jobs: int) -> None:
        self._stock = replace(stock, compiler=Compiler(), verify_ir=False)
        dumps_ptx = stock.ptx_cache is not None
        factory = functools.partial(_WarmCompiler, stock.toolchain, stock.scratch, dumps_ptx)
        self._workers = WorkerPool(factory, jobs, {"OPENBLAS_NUM_THREADS": "1"})

    def build(self, harness: str, entry: SpecEntry) -> Kernel | Failure:
        stock = self._stock
        try:
            with tempfile.TemporaryDirectory(dir=stock.scratch) as dumps:
                job = harness, entry, Path(dumps)
                if binary := self._workers.call(stock.timeout_s, _WarmCompiler.compile, *job):
                    return stock.check_dumps(Path(dumps)) or Kernel(binary)
        except WorkerTimeoutError:
            return timed_out(stock.timeout_s)
        except WorkerError:
            pass
        try:
            return stock.build(harness, render_spec([entry]))
        except OutOfMemoryError as error:  # one config can unroll without end
            return Failure(Cause.COMPILE_CRASH, str(error))

    def close(self) -> None:
        self._stock.compiler.close()
        self._workers.close()


class _WarmCompiler:
    """Lives in a worker process. Its flags are fixed, so every compile writes to one folder."""

    def __init__(self, toolchain: Toolchain, scratch: Path, dumps_ptx: bool) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._spec = self._folder / "spec.mlir"
        dumping = dump_flags(toolchain, self._folder, stack=True, ptx=dumps_ptx)
        flags = [*toolchain.flags_with_spec(self._spec), ONE_THREAD, *dumping]
        self._compiler = EmbeddedCompiler(flags)

    def compile(self, harness: str, entry: SpecEntry, dumps: Path) -> bytes | None:
        """None if it does not compile. The folder takes the place of the empty `dumps`."""
        self._folder.mkdir(exist_ok=True)
        self._spec.write_text(render_spec([entry]), encoding="utf-8")
        binary = self._compiler.compile(harness, STAGE)
        self._folder.replace(dumps)
        return binary
