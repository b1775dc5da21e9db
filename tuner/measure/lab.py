"""The processes that a run works with, and getting a dispatch ready for trials on them."""

import functools
import itertools
import math
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from candidates.errors import UntunableError
from candidates.recipes.recipe import Precision
from tuner.backends.machines import Machines, ThisMachine
from tuner.compiler.harness import STAGE, build_harness
from tuner.compiler.iree_compile import NO_VERIFIER, Compiler
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.compiler.ptx_cache import PtxCache
from tuner.compiler.toolchain import Toolchain
from tuner.compiler.trial_builder import TrialBuilder
from tuner.device.checker import build_checker
from tuner.device.discovery import Device
from tuner.device.workload import BufferData, Workload
from tuner.errors import DefaultError, DispatchError
from tuner.failures import Cause, Failure
from tuner.measure.benchmark import Benchmark, Drawn, FailedCheckError, Sized
from tuner.measure.fleet import Fleet
from tuner.measure.runner import USUAL_SAMPLES, DeviceRunner
from tuner.measure.witness import Witness
from tuner.program.dispatch import Case, Dispatch, Found
from tuner.program.source import Source
from tuner.reference.fixture import FixtureWriter
from tuner.reference.reduced_shape import reduced_shape
from tuner.shapes import Shape, shape_module
from tuner.system import host
from tuner.system.worker import WorkerError, WorkerPool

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
        machines: Machines | None = None,
        notify: Callable[[str], None] = lambda _: None,
    ) -> None:
        """With a `start_spec`, a dispatch's default is what that spec makes of it."""
        self.machines = machines = machines or ThisMachine(scratch)
        self.jobs, self.trial_jobs, self.start_spec = jobs, machines.trial_jobs(jobs), start_spec
        self.baseline = "IREE's default" if start_spec is None else "the start spec's kernel"
        self.measures_on_host = devices[0].is_cpu
        self._built: dict[Hashable, Future[Any]] = {}
        self._built_lock = threading.Lock()
        # Processes close before pools, whose threads would otherwise wait for them.
        self.resources = resources = ExitStack()
        self.reference_workers = workers = min(math.ceil(jobs / 2), _MAX_FIXTURE_WORKERS)
        self._chores, self._reference_pool = self._pool(jobs), self._pool(workers)
        self.compile_pool, self.trial_pool = self._pool(jobs), self._pool(self.trial_jobs)
        self.device_pool = self._pool(len(devices))
        self.runners = [
            resources.enter_context(closing(DeviceRunner(device, machines))) for device in devices
        ]
        self.fleet = Fleet(self.runners, notify)
        # One alone may use every core. Several must leave them to the compilers.
        environment = {"OPENBLAS_NUM_THREADS": "1"} if workers > 1 else {}
        self._fixtures = WorkerPool(FixtureWriter, workers, environment)
        resources.callback(self._fixtures.close)
        self.builder = KernelBuilder(
            toolchain,
            resources.enter_context(Compiler()),
            scratch,
            compile_timeout_s,
            resources.enter_context(closing(PtxCache(scratch, jobs)))
            if toolchain.driver == "cuda" and not devices[0].node
            else None,
        )
        self.witness = Witness(toolchain.target, self.builder.compiler, ThisMachine(scratch))
        resources.callback(self.witness.close)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    def open_devices(self) -> str:
        """Returns the name of the timer that the devices use."""
        return self.fleet.open()

    def open_trial_builder(self) -> TrialBuilder:
        return self.machines.open_trial_builder(self.builder, self.jobs)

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

    def lowered(self, source: Source) -> Future[Path | Failure]:
        """A model as far as IREE compiles it before it reads a spec, which is done once."""

        def lower() -> Path | Failure:
            file = Path(tempfile.mkdtemp(dir=self.builder.scratch), "lowered.mlir")
            # Bytecode loses the data of inline weights once IREE has packed them together.
            as_text = "--mlir-print-debuginfo", "--mlir-print-op-generic"
            flags = f"--compile-to={STAGE}", *as_text, NO_VERIFIER, f"-o={file}"
            toolchain, compiler = self.builder.toolchain, self.builder.compiler
            output = compiler.run(source.program, [*toolchain.flags, *flags])
            return output if isinstance(output, Failure) else file

        return self._once(source, lower)

    @contextmanager
    def prepare(self, dispatch: Dispatch, checks: Checks) -> Iterator[Benchmark]:
        """`draw` and then `benchmark`."""
        with self.draw(dispatch, checks) as drawn, self.benchmark(drawn) as benchmark:
            yield benchmark

    @contextmanager
    def draw(self, dispatch: Dispatch, checks: Checks, awkward: bool = True) -> Iterator[Drawn]:
        """Its files last for the block. Raises `UntunableError` if results cannot be checked."""
        default, count = self.default_of(dispatch), len(dispatch.cases)
        for shape in filter(None, (site.source.shape for site in dispatch.sites)):
            self._hold_to_definition(shape)
        cases = [*dispatch.cases, *(dispatch.awkward_cases if awkward else ())]
        outputs = {each.element_type for each in cases[0].arguments if each.is_output}
        compiling = {name: self._checker(name) for name in outputs}
        with tempfile.TemporaryDirectory(
            dir=self.builder.scratch, ignore_cleanup_errors=True
        ) as at:
            write = functools.partial(self._write_fixture, dispatch, checks, at)
            written, seconds = zip(*self._reference_pool.map(write, cases), strict=True)
            if not all(written[:count]):
                raise UntunableError("no random inputs tell a wrong result from a right one")
            wait([default])  # a compile must not disturb what is timed next
            checkers = {name: each.result() for name, each in compiling.items()}
            # An awkward size may have nothing to tell, as when a softmax has one element.
            pairs = zip(written, cases, strict=True)
            workloads = [Workload(each, checkers, case.scalars) for each, case in pairs if each]
            yield Drawn(dispatch, workloads, checks.exact, sum(seconds[:count]))

    @contextmanager
    def benchmark(self, drawn: Drawn, fallback: str | None = None) -> Iterator[Benchmark]:
        """Raises `DefaultError` unless the default, or a spec that takes its place, is right.

        If the witness does not bear out that the default is wrong, it is a plain `DispatchError`.
        """
        dispatch, data = drawn.dispatch, drawn.workloads
        harness, default = self.default_of(dispatch).result()
        if isinstance(harness, Failure):
            raise DispatchError(f"IREE's default does not compile ({harness})")
        default = default if fallback is None else self.builder.build(harness, fallback)
        if isinstance(default, Failure):
            name = self.baseline if fallback is None else "its kernel"
            raise DefaultError(f"{name} does not compile ({default})", default)
        if drawn.is_exact:
            data = [replace(each, exactly_as=default.binary) for each in data]

        def timed_on(runner: DeviceRunner) -> Benchmark:
            times_us = [
                _time_default(runner, dispatch, each, default, USUAL_SAMPLES) for each in data
            ]
            sizes = tuple(map(Sized, dispatch.cases, data, times_us))
            awkward = tuple(data[len(sizes) :])
            return Benchmark(dispatch, harness, default, sizes, runner, awkward, drawn.reference_s)

        with self.unloading(data):
            yield self.run_checked(timed_on)

    @contextmanager
    def redraw(self, benchmark: Benchmark, checks: Checks) -> Iterator[Benchmark]:
        """The same benchmark with other inputs, on which it is checked as `benchmark` does."""
        with self.draw(benchmark.dispatch, checks, awkward=False) as drawn:
            sizes = tuple(
                replace(size, workload=replace(size.workload, buffers=fresh.buffers))
                for size, fresh in zip(benchmark.sizes, drawn.workloads, strict=True)
            )

            def checked_on(runner: DeviceRunner) -> Benchmark:
                for each in sizes:
                    _time_default(runner, benchmark.dispatch, each.workload, benchmark.default, 0)
                return replace(benchmark, sizes=sizes)

            with self.unloading([each.workload for each in sizes]):
                yield self.run_checked(checked_on)

    def run_checked(self, job: Callable[[DeviceRunner], Value]) -> Value:
        """As the fleet runs it. A default that gives wrong results goes before the witness."""
        try:
            return self.fleet.run(job)
        except FailedCheckError as error:
            is_default = error.kernel is self.default_of(error.dispatch).result()[1]
            message = f"{self.baseline if is_default else 'its kernel'} {error}"
            if is_default and error.failure.cause is Cause.WRONG_RESULT:
                raise self.witness.judge(error.dispatch, error.workloads, message) from error
            raise DefaultError(message, error.failure) from error

    def _hold_to_definition(self, shape: Shape) -> None:
        small = reduced_shape(shape)
        if fault := self._reference(FixtureWriter.disagreement, small, shape_module(small)):
            raise DispatchError(
                f"the program for {small} differs from the shape's definition ({fault}), "
                "which is a bug in iree-tune"
            )

    def _write_fixture(
        self, dispatch: Dispatch, checks: Checks, parent: str, case: Case
    ) -> tuple[tuple[BufferData, ...] | None, float]:
        """With the seconds that it took."""
        start, folder = time.monotonic(), Path(tempfile.mkdtemp(dir=parent))
        tf32 = checks.precision is Precision.tf32  # three passes must do as well as f32
        arguments = dispatch.ir, replace(case, calls={}), checks.seed, folder, tf32
        return self._reference(FixtureWriter.write, *arguments), time.monotonic() - start

    def _reference(self, method: Callable[..., Value], *arguments: object) -> Value:
        try:
            return self._fixtures.call(None, method, *arguments)
        except WorkerError as error:
            host.require_disk_space()
            raise DispatchError(f"the reference failed ({error})") from error

    def _checker(self, element_type: str) -> Future[bytes]:
        compiler, target = self.builder.compiler, self.builder.toolchain.target
        build = functools.partial(build_checker, compiler, target, element_type)
        return self._once(("checker", element_type), build)

    def _once(self, key: Hashable, build: Callable[[], Value]) -> Future[Value]:
        with self._built_lock:
            if key not in self._built:
                self._built[key] = self.compile_pool.submit(build)
            return self._built[key]

    @contextmanager
    def unloading(self, workloads: Sequence[Workload]) -> Iterator[None]:
        try:
            yield
        finally:
            for runner, workload in itertools.product(self.runners, workloads):
                runner.forget(workload)

    def _pool(self, threads: int) -> ThreadPoolExecutor:
        pool = ThreadPoolExecutor(threads)
        self.resources.callback(pool.shutdown, cancel_futures=True)
        return pool


def _time_default(
    runner: DeviceRunner, dispatch: Dispatch, workload: Workload, default: Kernel, samples: int
) -> float:
    timing = runner.measure(workload, default.binary, DEFAULT_RUN_TIMEOUT_S, samples=samples)
    if isinstance(timing, Failure):
        raise FailedCheckError(dispatch, default, [workload], timing)
    return timing.time_us
