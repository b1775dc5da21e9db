"""Makes benchmarks of dispatches, with a builder, a runner and the reference."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

from candidates.errors import UntunableError
from tuner.compiler.kernels import Kernel
from tuner.device.workload import Workload
from tuner.errors import DefaultError, DispatchError
from tuner.failures import Cause, Failure
from tuner.measure.benchmark import Benchmark, BenchmarkSize, FailedCheckError, Fixtures
from tuner.measure.builder import Builder
from tuner.measure.device_worker import USUAL_SAMPLES, DeviceWorker
from tuner.measure.reference import Checks, Reference
from tuner.measure.runner import Runner
from tuner.program.dispatch import Dispatch

Result = TypeVar("Result")


class Measurer:
    """Any thread may call it. It closes the three that it is given."""

    def __init__(self, builder: Builder, runner: Runner, reference: Reference) -> None:
        self.builder, self.runner, self.reference = builder, runner, reference
        self._jobs = ThreadPoolExecutor(builder.jobs)
        # The last goes first. A part's threads may wait for those that close before it.
        self.resources = ExitStack()
        self.resources.callback(self._jobs.shutdown, cancel_futures=True)
        for part in (builder, reference, runner):
            self.resources.callback(part.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        """Work that both compiles and measures. Where those may not overlap, it is done now."""
        if self.runner.policy.overlaps:
            return self._jobs.submit(job)
        done: Future[Result] = Future()
        done.set_result(job())
        return done

    @contextmanager
    def prepare(self, dispatch: Dispatch, checks: Checks) -> Iterator[Benchmark]:
        """`draw` and then `benchmark`."""
        with self.draw(dispatch, checks) as drawn, self.benchmark(drawn) as benchmark:
            yield benchmark

    @contextmanager
    def draw(self, dispatch: Dispatch, checks: Checks, awkward: bool = True) -> Iterator[Fixtures]:
        """Its files last for the block. Raises `UntunableError` if results cannot be checked."""
        builder = self.builder
        default = builder.default_of(dispatch)
        for shape in filter(None, (site.source.shape for site in dispatch.sites)):
            self.reference.check_definition(shape)
        cases = [*dispatch.cases, *(dispatch.awkward_cases if awkward else ())]
        outputs = {argument.element_type for argument in cases[0].arguments if argument.is_output}
        compiling = {name: builder.checker(name) for name in outputs}
        scratch = builder.kernels.scratch
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            fixtures = self.reference.write_fixtures(dispatch, cases, checks, Path(folder))
            timed = fixtures[: len(dispatch.cases)]
            if not all(fixture.buffers for fixture in timed):
                raise UntunableError("no random inputs tell a wrong result from a right one")
            wait([default])  # a compile must not disturb what is timed next
            checkers = {name: checker.result() for name, checker in compiling.items()}
            workloads = [
                Workload(fixture.buffers, checkers, case.scalars)
                for fixture, case in zip(fixtures, cases, strict=True)
                if fixture.buffers  # an awkward size may tell nothing, as a softmax of one element
            ]
            seconds = sum(fixture.seconds for fixture in timed)
            yield Fixtures(dispatch, workloads, checks.exact, seconds)

    @contextmanager
    def benchmark(self, drawn: Fixtures, fallback: str | None = None) -> Iterator[Benchmark]:
        """Raises `DefaultError` unless the default, or a spec that takes its place, is right.

        If the witness does not bear out that the default is wrong, it is a plain `DispatchError`.
        """
        dispatch, workloads = drawn.dispatch, drawn.workloads
        harness, default = self.builder.default_of(dispatch).result()
        if isinstance(harness, Failure):
            raise DispatchError(f"IREE's default does not compile ({harness})")
        default = default if fallback is None else self.builder.build(harness, fallback)
        if isinstance(default, Failure):
            name = self.builder.baseline if fallback is None else "its kernel"
            raise DefaultError(f"{name} does not compile ({default})", default)
        if drawn.is_exact:
            workloads = [replace(workload, exactly_as=default.binary) for workload in workloads]
        with self._timing(dispatch, default, workloads, USUAL_SAMPLES) as (worker, times_us):
            sizes = tuple(map(BenchmarkSize, dispatch.cases, workloads, times_us))
            awkward = tuple(workloads[len(sizes) :])
            yield Benchmark(dispatch, harness, default, sizes, worker, awkward, drawn.reference_s)

    @contextmanager
    def redraw(self, benchmark: Benchmark, checks: Checks) -> Iterator[Benchmark]:
        """The same benchmark with other inputs, on which its default is checked again."""
        with self.draw(benchmark.dispatch, checks, awkward=False) as drawn:
            sizes = tuple(
                replace(size, workload=replace(size.workload, buffers=fresh.buffers))
                for size, fresh in zip(benchmark.sizes, drawn.workloads, strict=True)
            )
            workloads = [size.workload for size in sizes]
            with self._timing(benchmark.dispatch, benchmark.default, workloads, samples=0):
                yield replace(benchmark, sizes=sizes)

    def run_checked(self, job: Callable[[DeviceWorker], Result]) -> Result:
        """As the runner runs it. A default that gives wrong results goes before the witness."""
        try:
            return self.runner.run(job)
        except FailedCheckError as error:
            is_default = error.kernel is self.builder.default_of(error.dispatch).result()[1]
            message = f"{self.builder.baseline if is_default else 'its kernel'} {error}"
            if is_default and error.failure.cause is Cause.WRONG_RESULT:
                witness = self.reference.witness
                raise witness.judge(error.dispatch, error.workloads, message) from error
            raise DefaultError(message, error.failure) from error

    @contextmanager
    def _timing(
        self, dispatch: Dispatch, default: Kernel, workloads: Sequence[Workload], samples: int
    ) -> Iterator[tuple[DeviceWorker, list[float]]]:
        """Verifies a default, and gives its times on one device. The buffers last for the block."""

        def time_us(worker: DeviceWorker, workload: Workload) -> float:
            time = worker.measure(workload, default.binary, samples=samples)
            if isinstance(time, Failure):
                raise FailedCheckError(dispatch, default, [workload], time)
            return time.time_us

        with self.runner.unloading(workloads):
            yield self.run_checked(lambda worker: (worker, [time_us(worker, w) for w in workloads]))
