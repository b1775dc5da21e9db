"""Keeps the compilers and the devices busy with the candidates of any number of searches."""

import functools
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import replace
from typing import Any, Protocol

from candidates.space import Candidate
from candidates.spec.writer import SpecEntry
from tuner.compiler.kernels import Kernel
from tuner.compiler.trial_builder import TrialBuilder
from tuner.device.workload import KernelTime
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.measure.builder import Builder
from tuner.measure.calibration import Calibration
from tuner.measure.runner import Runner
from tuner.program.dispatch import across_sizes
from tuner.results.trial import Outcome, Trial
from tuner.tuning.task_search import TaskSearch

_ABANDON_BEYOND = 1.5  # times the best so far
POLL_S = 0.1
_BATCH_PER_JOB = 4  # of compiles, where they may not overlap with measuring

_Binary = tuple[TaskSearch, Kernel]


class TrialSource(Protocol):
    def choose(self, count: int) -> list[tuple[TaskSearch, Candidate]]:
        """Up to so many trials. Without overlap, it is asked only when all is quiet."""

    def is_done(self) -> bool: ...

    def abandon(self, search: TaskSearch, error: DispatchError) -> None: ...


class TrialLoop:
    """Runs on one thread, which alone touches the searches and the store."""

    def __init__(
        self, builder: Builder, runner: Runner, source: TrialSource, on_trial: Callable[[], None]
    ) -> None:
        self._builder, self._runner = builder, runner
        self._source, self._on_trial = source, on_trial
        self._compiling: dict[Future[Kernel | Failure], tuple[TaskSearch, Candidate]] = {}
        self._queued: deque[_Binary] = deque()
        self._measuring: dict[Future[list[KernelTime] | Failure], _Binary] = {}
        # The candidates that compiled to each queued or running binary.
        self._waiting: dict[_Binary, list[Candidate]] = {}
        self._calibration = functools.cache(lambda search: Calibration(search.lead, runner))

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Once it is told to stop, trials that have not reached a device are lost."""
        with closing(self._builder.open_trial_builder()) as builder:
            while not (should_stop() or self._source.is_done()):
                if (room := self._room_to_compile()) > 0:
                    for search, candidate in self._source.choose(room):
                        self._start_compile(builder, search, candidate)
                while self._queued and self._may_measure():
                    self._start_measurement()
                self._collect()
        wait(self._compiling)  # their folders must not outlast the run's
        self._compiling.clear()
        self._measuring = {job: key for job, key in self._measuring.items() if not job.cancel()}
        while self._measuring:
            self._collect()

    def _room_to_compile(self) -> int:
        jobs = self._builder.trial_jobs
        if not self._runner.policy.overlaps:  # compiling and measuring take turns
            return 0 if self._compiling or self._waiting else _BATCH_PER_JOB * jobs
        return min(jobs - len(self._compiling), 2 * jobs - len(self._measuring))

    def _may_measure(self) -> bool:
        return self._runner.policy.overlaps or not self._compiling

    def _start_compile(
        self, builder: TrialBuilder, search: TaskSearch, candidate: Candidate
    ) -> None:
        entry = SpecEntry(search.lead.dispatch.problem, candidate.config)
        future = self._builder.trial_pool.submit(builder.build, search.lead.harness, entry)
        self._compiling[future] = search, candidate

    def _start_measurement(self) -> None:
        search, kernel = self._queued.popleft()
        calibration = self._calibration(search)

        def measure() -> list[KernelTime] | Failure:
            return calibration.measure(
                kernel, [_ABANDON_BEYOND * us for us in search.best_by_size_us]
            )

        self._measuring[self._runner.pool.submit(measure)] = search, kernel

    def _collect(self) -> None:
        running: list[Future[Any]] = [*self._compiling, *self._measuring]
        # With nothing running, a future that never ends makes this a pause.
        for future in wait(running or [Future()], POLL_S, FIRST_COMPLETED).done:
            if future in self._compiling:
                self._compiled(*self._compiling.pop(future), future.result())
                continue
            binary = self._measuring.pop(future)
            try:
                self._measured(binary, future.result())
            except DispatchError as error:
                binary[0].in_flight -= len(self._waiting.pop(binary))
                self._source.abandon(binary[0], error)

    def _compiled(self, search: TaskSearch, candidate: Candidate, kernel: Kernel | Failure) -> None:
        if isinstance(kernel, Failure):
            self._finish(search, candidate, _failed(candidate, kernel))
            return
        knobs, config, digest = candidate.knobs, candidate.config, kernel.digest
        if original := search.history.with_digest(digest):
            status = Outcome.DUPLICATE if original.time_us else original.status
            trial = replace(original, knobs=knobs, config=config, status=status)
            self._finish(search, candidate, replace(trial, detail=f"as trial {original.id}"))
        elif kernel == search.lead.default and self._builder.start_spec is None:
            time_us = search.lead.default_us
            trial = Trial(knobs, config, Outcome.DUPLICATE, time_us, "as the default", digest)
            self._finish(search, candidate, trial)
        elif (search, kernel) in self._waiting:
            self._waiting[search, kernel].append(candidate)
        else:
            self._waiting[search, kernel] = [candidate]
            self._queued.append((search, kernel))

    def _measured(self, binary: _Binary, result: list[KernelTime] | Failure) -> None:
        (search, kernel), (first, *twins) = binary, self._waiting.pop(binary)
        if isinstance(result, Failure):
            trial = _failed(first, result, kernel.digest)
        else:
            times_us = [size.time_us for size in result]
            search.note_times(first.config, times_us)
            is_hopeless = all(size.abandoned for size in result)
            status = Outcome.ABANDONED if is_hopeless else Outcome.MEASURED
            trial = Trial(
                first.knobs, first.config, status, across_sizes(times_us), "", kernel.digest
            )
        self._finish(search, first, trial)
        for twin in twins:
            self._compiled(search, twin, kernel)

    def _finish(self, search: TaskSearch, candidate: Candidate, trial: Trial) -> None:
        search.tell(candidate, trial)
        self._on_trial()


def _failed(candidate: Candidate, failure: Failure, digest: str | None = None) -> Trial:
    knobs, config = candidate.knobs, candidate.config
    return Trial(knobs, config, failure.cause, detail=failure.detail, digest=digest)
