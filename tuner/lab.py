"""The processes that a run works with, and getting a dispatch ready for trials on them."""

import math
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from candidates.errors import UntunableError
from candidates.recipes.recipe import Precision
from tuner.compiler import Compiler
from tuner.device.checker import checker_program
from tuner.device.discovery import Device
from tuner.device.ptx_cache import PtxCache
from tuner.device.runner import DeviceRunner
from tuner.device.workload import Workload
from tuner.dispatch import Case, Dispatch, Found
from tuner.errors import DefaultError, DispatchError
from tuner.failures import Failure
from tuner.harness import build_harness
from tuner.kernels import Kernel, KernelBuilder
from tuner.reference.fixture import FixtureWriter
from tuner.subject import Sized, Subject
from tuner.toolchain import Toolchain
from tuner.worker import WorkerError, WorkerPool

Value = TypeVar("Value")

DEFAULT_RUN_TIMEOUT_S = 1800
_MAX_FIXTURE_WORKERS = 8


@dataclass(frozen=True)
class Checks:
    """What a kernel's results are held to."""

    seed: int = 0
    precision: Precision = Precision.native  # kernels of this precision will pass
    exact: bool = False  # whether they must give the default's very bits


class Lab:
    def __init__(
        self,
        toolchain: Toolchain,
        devices: Sequence[Device],
        scratch: Path,
        jobs: int,
        compile_timeout_s: float,
        start_spec: str | None = None,
    ) -> None:
        """With a `start_spec`, a dispatch's default is what that spec makes of it."""
        self.jobs, self.start_spec = jobs, start_spec
        self.measures_on_host = devices[0].is_cpu
        self._built: dict[Hashable, Future[Any]] = {}
        self._built_lock = threading.Lock()
        # Processes close before pools, whose threads would otherwise wait for them.
        self.resources = resources = ExitStack()
        self._chores = self._pool(jobs)
        self.compile_pool, self.device_pool = self._pool(jobs), self._pool(len(devices))
        self.runners = [
            resources.enter_context(closing(DeviceRunner(device, scratch))) for device in devices
        ]
        workers = min(math.ceil(jobs / 2), _MAX_FIXTURE_WORKERS)
        # One alone may use every core. Several must leave them to the compilers.
        environment = {"OPENBLAS_NUM_THREADS": "2"} if workers > 1 else {}
        self._fixtures = WorkerPool(FixtureWriter, workers, environment)
        resources.callback(self._fixtures.close)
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
        self.resources.close()

    def open_devices(self) -> str:
        """Returns the name of the timer that the devices use."""
        timer, *_ = list(self.device_pool.map(DeviceRunner.open, self.runners))
        return timer

    def start_chore(self, chore: Callable[[], Value]) -> Future[Value]:
        """Work that both compiles and measures. Where the host is the device, it is done now."""
        if not self.measures_on_host:
            return self._chores.submit(chore)
        done: Future[Value] = Future()
        done.set_result(chore())
        return done

    def default_of(self, found: Found) -> Future[tuple[str | Failure, Kernel | Failure]]:
        """Its harness and its default kernel, which are built once."""

        def build() -> tuple[str | Failure, Kernel | Failure]:
            builder = replace(self.builder, timeout_s=None)
            harness = build_harness(found.ir, builder.toolchain, builder.compiler)
            if isinstance(harness, Failure):
                return harness, harness
            return harness, builder.build(harness, self.start_spec)

        return self._once(found.ir, build)

    @contextmanager
    def prepare(
        self, dispatch: Dispatch, checks: Checks, stand_in: str | None = None
    ) -> Iterator[Subject]:
        """Test data lasts for the block. `stand_in` is a spec that takes the default's place.

        Raises `UntunableError` if results cannot be checked, and `DefaultError` unless the
        default is right.
        """
        built = self.default_of(dispatch)
        with self._test_data(dispatch, [*dispatch.cases, *dispatch.awkward_cases], checks) as data:
            harness, default = built.result()
            if isinstance(harness, Failure):
                raise DispatchError(f"IREE's default does not compile ({harness})")
            default = default if stand_in is None else self.builder.build(harness, stand_in)
            if isinstance(default, Failure):
                raise DefaultError(f"IREE's default does not compile ({default})")
            if checks.exact:
                data = [replace(each, exactly_as=default.binary) for each in data]
            times_us = [self._time_default(each, default) for each in data]
            sizes = tuple(map(Sized, dispatch.cases, data, times_us))
            try:
                yield Subject(dispatch, harness, default, sizes, tuple(data[len(sizes) :]))
            finally:
                self._unload(data)

    @contextmanager
    def redraw(self, subject: Subject, checks: Checks) -> Iterator[Subject]:
        """The same subject with other inputs."""
        with self._test_data(subject.dispatch, subject.dispatch.cases, checks) as data:
            sizes = tuple(
                replace(size, workload=replace(size.workload, buffers=fresh.buffers))
                for size, fresh in zip(subject.sizes, data, strict=True)
            )
            try:
                yield replace(subject, sizes=sizes)
            finally:
                self._unload([each.workload for each in sizes])

    def _time_default(self, workload: Workload, default: Kernel) -> float:
        timing = self.runners[0].measure(workload, default.binary, DEFAULT_RUN_TIMEOUT_S)
        if isinstance(timing, Failure):
            raise DefaultError(f"IREE's default failed its check ({timing})")
        return timing.time_us

    @contextmanager
    def _test_data(
        self, dispatch: Dispatch, cases: Sequence[Case], checks: Checks
    ) -> Iterator[list[Workload]]:
        outputs = {each.element_type for each in cases[0].arguments if each.is_output}
        compiling = {name: self._checker(name) for name in outputs}
        tf32 = checks.precision is Precision.tf32  # three passes must do as well as f32
        with tempfile.TemporaryDirectory(dir=self.builder.scratch) as folder:
            written = []
            for case in cases:
                own = Path(tempfile.mkdtemp(dir=folder))
                arguments = dispatch.ir, replace(case, calls={}), checks.seed, own, tf32
                try:
                    written.append(self._fixtures.call(None, FixtureWriter.write, *arguments))
                except WorkerError as error:
                    raise DispatchError(f"the reference failed ({error})") from error
            if not all(written[: len(dispatch.cases)]):
                raise UntunableError("no random inputs tell a wrong result from a right one")
            wait([self.default_of(dispatch)])  # a compile must not disturb what is timed next
            checkers = {name: each.result() for name, each in compiling.items()}
            # An awkward size may have nothing to tell, as when a softmax has one element.
            pairs = zip(written, cases, strict=True)
            yield [Workload(buffers, checkers, case.scalars) for buffers, case in pairs if buffers]

    def _checker(self, element_type: str) -> Future[bytes]:
        def build() -> bytes:
            # Without the user's flags, some of which would let the compiler assume away NaN.
            flags = Toolchain(self.builder.toolchain.target).flags
            binary = self.builder.compiler.run(checker_program(element_type), flags)
            if isinstance(binary, Failure):
                raise DispatchError(f"the result check does not compile ({binary})")
            return binary

        return self._once(("checker", element_type), build)

    def _once(self, key: Hashable, build: Callable[[], Value]) -> Future[Value]:
        with self._built_lock:
            if key not in self._built:
                self._built[key] = self.compile_pool.submit(build)
            return self._built[key]

    def _unload(self, workloads: Sequence[Workload]) -> None:
        for runner in self.runners:
            for workload in workloads:
                runner.forget(workload)

    def _pool(self, threads: int) -> ThreadPoolExecutor:
        pool = ThreadPoolExecutor(threads)
        self.resources.callback(pool.shutdown, cancel_futures=True)
        return pool
