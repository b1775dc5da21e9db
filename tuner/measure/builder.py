"""Compiles what a command needs, so many jobs at a time, and each default only once."""

import functools
import tempfile
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tuner.backends.machines import Machines
from tuner.compiler.harness import STAGE, build_harness
from tuner.compiler.iree_compile import NO_VERIFIER
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.compiler.trial_builder import TrialBuilder
from tuner.device.checker import build_checker
from tuner.failures import Failure
from tuner.program.dispatch import Found
from tuner.program.source import Source

Built = TypeVar("Built")


class Builder:
    """Any thread may call it. With a `start_spec`, a default is what that spec makes of it."""

    def __init__(
        self, kernels: KernelBuilder, machines: Machines, jobs: int, start_spec: str | None = None
    ) -> None:
        self.kernels, self.jobs, self.start_spec = kernels, jobs, start_spec
        self.baseline = "IREE's default" if start_spec is None else "the start spec's kernel"
        self.trial_jobs = machines.trial_jobs(jobs)
        self.pool, self.trial_pool = ThreadPoolExecutor(jobs), ThreadPoolExecutor(self.trial_jobs)
        self._machines = machines
        self._built: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        """Processes end before the pools, whose threads would otherwise wait for them."""
        if self.kernels.ptx_cache:
            self.kernels.ptx_cache.close()
        self.kernels.compiler.close()
        for pool in (self.trial_pool, self.pool):
            pool.shutdown(cancel_futures=True)

    def build(self, harness: str, spec: str | None) -> Kernel | Failure:
        return self.kernels.build(harness, spec)

    def open_trial_builder(self) -> TrialBuilder:
        return self._machines.open_trial_builder(self.kernels, self.jobs)

    def default_of(self, found: Found) -> Future[tuple[str | Failure, Kernel | Failure]]:
        """Its harness and its default kernel."""

        def build() -> tuple[str | Failure, Kernel | Failure]:
            kernels = replace(self.kernels, timeout_s=None)
            harness = build_harness(found.ir, kernels.toolchain, kernels.compiler)
            if isinstance(harness, Failure):
                return harness, harness
            return harness, kernels.build(harness, self.start_spec)

        return self._once(found.ir, build)

    def lowered(self, source: Source) -> Future[Path | Failure]:
        """A model as far as IREE compiles it before it reads a spec."""
        kernels = self.kernels

        def lower() -> Path | Failure:
            file = Path(tempfile.mkdtemp(dir=kernels.scratch), "lowered.mlir")
            # Bytecode loses the data of inline weights once IREE has packed them together.
            as_text = "--mlir-print-debuginfo", "--mlir-print-op-generic"
            flags = f"--compile-to={STAGE}", *as_text, NO_VERIFIER, f"-o={file}"
            output = kernels.compiler.run(source.program, [*kernels.toolchain.flags, *flags])
            return output if isinstance(output, Failure) else file

        return self._once(source, lower)

    def checker(self, element_type: str) -> Future[bytes]:
        compiler, target = self.kernels.compiler, self.kernels.toolchain.target
        build = functools.partial(build_checker, compiler, target, element_type)
        return self._once(("checker", element_type), build)

    def _once(self, key: Hashable, build: Callable[[], Built]) -> Future[Built]:
        with self._lock:
            if key not in self._built:
                self._built[key] = self.pool.submit(build)
            return self._built[key]
