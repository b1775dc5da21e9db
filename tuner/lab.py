"""The processes that a run works with, and getting a dispatch ready for trials on them."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from candidates.errors import UntunableError
from candidates.recipes.recipe import Precision
from tuner.compiler import Compiler
from tuner.device.checker import checker_program
from tuner.device.discovery import Device
from tuner.device.ptx_cache import PtxCache
from tuner.device.runner import DeviceRunner
from tuner.device.workload import BufferData, Workload
from tuner.dispatch import Dispatch
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.harness import build_harness
from tuner.kernels import Kernel, KernelBuilder
from tuner.reference.fixture import FixtureWriter
from tuner.toolchain import Toolchain
from tuner.worker import Worker, WorkerError

Value = TypeVar("Value")

_DEFAULT_RUN_TIMEOUT_S = 1800
_LEAST_RUN_TIMEOUT_S = 10
_RUN_TIMEOUT_IN_DEFAULTS = 12


@dataclass(frozen=True, eq=False)
class Subject:
    """A dispatch whose default has been compiled, found right, and timed."""

    dispatch: Dispatch
    harness: str
    workload: Workload
    default: Kernel
    default_us: float

    @property
    def timeout_s(self) -> float:
        """A kernel that takes longer than this to verify and time counts as hung."""
        return _LEAST_RUN_TIMEOUT_S + _RUN_TIMEOUT_IN_DEFAULTS * self.default_us / 1e6


class Lab:
    def __init__(
        self,
        toolchain: Toolchain,
        devices: Sequence[Device],
        scratch: Path,
        jobs: int,
        compile_timeout_s: float,
    ) -> None:
        self.jobs = jobs
        self.measures_on_host = devices[0].is_cpu
        # Processes close before pools, whose threads would otherwise wait for them.
        self._resources = resources = ExitStack()
        self.compile_pool = resources.enter_context(ThreadPoolExecutor(jobs))
        self.device_pool = resources.enter_context(ThreadPoolExecutor(len(devices)))
        self.runners = [
            resources.enter_context(closing(DeviceRunner(device, scratch))) for device in devices
        ]
        self._fixtures = resources.enter_context(closing(Worker(FixtureWriter)))
        self.builder = KernelBuilder(
            toolchain,
            resources.enter_context(Compiler()),
            scratch,
            compile_timeout_s,
            resources.enter_context(closing(PtxCache(scratch, jobs)))
            if toolchain.driver == "cuda"
            else None,
        )

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def open_devices(self) -> str:
        """Returns the name of the timer that the devices use."""
        timer, *_ = list(self.device_pool.map(DeviceRunner.open, self.runners))
        return timer

    @contextmanager
    def prepare(
        self, dispatch: Dispatch, seed: int, precision: Precision = Precision.native
    ) -> Iterator[Subject]:
        """Test data lasts for the block. Kernels of the given precision will pass their check.

        Raises `UntunableError` if results cannot be checked, and `DispatchError` unless the
        default is right.
        """
        default = self.compile_pool.submit(self._build_default, dispatch)
        checker = self.compile_pool.submit(self._build_checker, dispatch)
        with self._test_data(dispatch, seed, precision) as buffers:
            (harness, kernel), workload = default.result(), Workload(buffers, checker.result())
            timing = self.runners[0].measure(workload, kernel.binary, _DEFAULT_RUN_TIMEOUT_S)
            default_us = _require(timing, "IREE's default failed its check").time_us
            yield Subject(dispatch, harness, workload, kernel, default_us)

    @contextmanager
    def redraw(self, subject: Subject, seed: int, precision: Precision) -> Iterator[Subject]:
        """The same subject with other inputs."""
        with self._test_data(subject.dispatch, seed, precision) as buffers:
            yield replace(subject, workload=replace(subject.workload, buffers=buffers))

    @contextmanager
    def _test_data(
        self, dispatch: Dispatch, seed: int, precision: Precision
    ) -> Iterator[tuple[BufferData, ...]]:
        tf32 = precision is Precision.tf32  # three passes must do as well as f32
        with tempfile.TemporaryDirectory(dir=self.builder.scratch) as folder:
            try:
                buffers = self._fixtures.call(
                    None, FixtureWriter.write, dispatch.ir, seed, Path(folder), tf32
                )
            except WorkerError as error:
                raise DispatchError(f"the reference failed ({error})") from error
            if buffers is None:
                raise UntunableError("no random inputs tell a wrong result from a right one")
            yield buffers

    def _build_default(self, dispatch: Dispatch) -> tuple[str, Kernel]:
        builder, step = replace(self.builder, timeout_s=None), "IREE's default does not compile"
        harness = _require(build_harness(dispatch.ir, builder.toolchain, builder.compiler), step)
        return harness, _require(builder.build(harness, None), step)

    def _build_checker(self, dispatch: Dispatch) -> bytes:
        # Without the user's flags, some of which would let the compiler assume away NaN.
        flags = Toolchain(self.builder.toolchain.target).flags
        binary = self.builder.compiler.run(checker_program(dispatch.arguments), flags)
        return _require(binary, "the result check does not compile")


def _require(result: Value | Failure, step: str) -> Value:
    if isinstance(result, Failure):
        raise DispatchError(f"{step} ({result})")
    return result
