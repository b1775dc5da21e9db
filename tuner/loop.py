"""Keeps the compilers and the devices busy with one dispatch's candidates."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any

from candidates.space import Candidate
from candidates.spec import SpecEntry, render_spec
from tuner.compiler import Compiler
from tuner.device.runner import DeviceRunner
from tuner.device.workload import Timing
from tuner.failures import Failure
from tuner.history import History
from tuner.kernels import Kernel, KernelBuilder
from tuner.lab import Lab, Subject
from tuner.search import Search
from tuner.trial import Outcome, Trial

_ABANDON_BEYOND = 1.5  # times the best so far
_POLL_S = 0.1
_HOST_BATCH_PER_JOB = 4


def batch_size(lab: Lab) -> int:
    return lab.jobs * (_HOST_BATCH_PER_JOB if lab.measures_on_host else 1)


class TrialLoop:
    """Runs on one thread, which alone touches the search and the store."""

    def __init__(
        self,
        lab: Lab,
        subject: Subject,
        search: Search,
        history: History,
        on_trial: Callable[[], None],
    ) -> None:
        self._lab, self._subject, self._search = lab, subject, search
        self._history, self._on_trial = history, on_trial
        self._default_digest = subject.default.digest
        self._compiling: dict[Future[Kernel | Failure], Candidate] = {}
        self._queued: deque[Kernel] = deque()
        self._measuring: dict[Future[Timing | Failure], tuple[Kernel, DeviceRunner]] = {}
        # The candidates that compiled to each queued or running binary.
        self._waiting: dict[str, list[Candidate]] = {}
        self._idle = list(lab.runners)
        # Of this run alone: stored times may come from a quieter day.
        self._best_us = subject.default_us

    def run(self, count: int, should_stop: Callable[[], bool]) -> None:
        """Runs `count` new trials, or fewer if told to stop. Compiles in flight are then lost."""
        with Compiler() as compiler:
            builder = replace(self._lab.builder, compiler=compiler, verify_ir=False)
            while (count > 0 or self._compiling or self._waiting) and not should_stop():
                for _ in range(min(count, self._room_to_compile())):
                    self._start_compile(builder)
                    count -= 1
                while self._queued and self._idle and self._may_measure():
                    self._start_measurement()
                self._collect()
        self._compiling.clear()
        while self._measuring:
            self._collect()

    def _room_to_compile(self) -> int:
        if self._lab.measures_on_host:  # compiling would disturb the timings, so the two alternate
            return 0 if self._compiling or self._waiting else batch_size(self._lab)
        jobs = self._lab.jobs
        return min(jobs - len(self._compiling), 2 * jobs - len(self._queued))

    def _may_measure(self) -> bool:
        return not (self._lab.measures_on_host and self._compiling)

    def _start_compile(self, builder: KernelBuilder) -> None:
        candidate = self._search.ask()
        spec = render_spec([SpecEntry(self._subject.dispatch.problem, candidate.config)])
        future = self._lab.compile_pool.submit(builder.build, self._subject.harness, spec)
        self._compiling[future] = candidate

    def _start_measurement(self) -> None:
        kernel, runner, subject = self._queued.popleft(), self._idle.pop(), self._subject
        cutoff_us = _ABANDON_BEYOND * self._best_us
        future = self._lab.device_pool.submit(
            runner.measure, subject.workload, kernel.binary, subject.timeout_s, cutoff_us
        )
        self._measuring[future] = kernel, runner

    def _collect(self) -> None:
        running: list[Future[Any]] = [*self._compiling, *self._measuring]
        for future in wait(running, _POLL_S, FIRST_COMPLETED).done:
            if future in self._compiling:
                self._compiled(self._compiling.pop(future), future.result())
            else:
                kernel, runner = self._measuring.pop(future)
                self._idle.append(runner)
                self._measured(kernel, future.result())

    def _compiled(self, candidate: Candidate, kernel: Kernel | Failure) -> None:
        if isinstance(kernel, Failure):
            self._finish(candidate, _trial(candidate, kernel))
            return
        digest = kernel.digest
        if digest == self._default_digest:
            trial = _trial(candidate, Timing(self._subject.default_us), digest)
            self._finish(
                candidate, replace(trial, status=Outcome.DUPLICATE, detail="as the default")
            )
        elif original := self._history.with_digest(digest):
            status = Outcome.DUPLICATE if original.time_us else original.status
            trial = replace(original, knobs=candidate.knobs, config=candidate.config, status=status)
            self._finish(candidate, replace(trial, detail=f"as trial {original.id}"))
        elif digest in self._waiting:
            self._waiting[digest].append(candidate)
        else:
            self._waiting[digest] = [candidate]
            self._queued.append(kernel)

    def _measured(self, kernel: Kernel, result: Timing | Failure) -> None:
        if isinstance(result, Timing):
            self._best_us = min(self._best_us, result.time_us)
        first, *twins = self._waiting.pop(kernel.digest)
        self._finish(first, _trial(first, result, kernel.digest))
        for twin in twins:
            self._compiled(twin, kernel)

    def _finish(self, candidate: Candidate, trial: Trial) -> None:
        self._history.add(trial)
        self._search.tell(candidate, trial.time_us)
        self._on_trial()


def _trial(candidate: Candidate, result: Timing | Failure, digest: str | None = None) -> Trial:
    knobs, config = candidate.knobs, candidate.config
    if isinstance(result, Failure):
        return Trial(knobs, config, result.cause, detail=result.detail, digest=digest)
    status = Outcome.ABANDONED if result.abandoned else Outcome.MEASURED
    return Trial(knobs, config, status, result.time_us, digest=digest)
