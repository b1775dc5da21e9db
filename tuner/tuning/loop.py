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
from tuner.measure.calibration import Calibration
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import across_sizes
from tuner.results.trial import Outcome, Trial
from tuner.tuning.campaign import Campaign

_ABANDON_BEYOND = 1.5  # times the best so far
_POLL_S = 0.1
_HOST_BATCH_PER_JOB = 4

_Binary = tuple[Campaign, Kernel]


class Agenda(Protocol):
    def choose(self, count: int) -> list[tuple[Campaign, Candidate]]:
        """Up to so many trials. Where the host measures, it is asked only when all is quiet."""

    def is_done(self) -> bool: ...

    def abandon(self, campaign: Campaign, error: DispatchError) -> None: ...


class TrialLoop:
    """Runs on one thread, which alone touches the searches and the store."""

    def __init__(self, measurer: Measurer, agenda: Agenda, on_trial: Callable[[], None]) -> None:
        self._measurer, self._agenda, self._on_trial = measurer, agenda, on_trial
        self._compiling: dict[Future[Kernel | Failure], tuple[Campaign, Candidate]] = {}
        self._queued: deque[_Binary] = deque()
        self._measuring: dict[Future[list[KernelTime] | Failure], _Binary] = {}
        # The candidates that compiled to each queued or running binary.
        self._waiting: dict[_Binary, list[Candidate]] = {}
        self._calibration = functools.cache(
            lambda campaign: Calibration(campaign.lead, measurer.runner)
        )

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Once it is told to stop, trials that have not reached a device are lost."""
        with closing(self._measurer.builder.open_trial_builder()) as builder:
            while not (should_stop() or self._agenda.is_done()):
                if (room := self._room_to_compile()) > 0:
                    for campaign, candidate in self._agenda.choose(room):
                        self._start_compile(builder, campaign, candidate)
                while self._queued and self._may_measure():
                    self._start_measurement()
                self._collect()
        wait(self._compiling)  # their folders must not outlast the run's
        self._compiling.clear()
        self._measuring = {job: each for job, each in self._measuring.items() if not job.cancel()}
        while self._measuring:
            self._collect()

    def _room_to_compile(self) -> int:
        jobs = self._measurer.builder.trial_jobs
        if (
            not self._measurer.runner.policy.overlaps
        ):  # compiling would disturb the timings, so the two alternate
            return 0 if self._compiling or self._waiting else _HOST_BATCH_PER_JOB * jobs
        return min(jobs - len(self._compiling), 2 * jobs - len(self._measuring))

    def _may_measure(self) -> bool:
        return self._measurer.runner.policy.overlaps or not self._compiling

    def _start_compile(
        self, builder: TrialBuilder, campaign: Campaign, candidate: Candidate
    ) -> None:
        entry = SpecEntry(campaign.lead.dispatch.problem, candidate.config)
        future = self._measurer.builder.trial_pool.submit(
            builder.build, campaign.lead.harness, entry
        )
        self._compiling[future] = campaign, candidate

    def _start_measurement(self) -> None:
        campaign, kernel = self._queued.popleft()
        calibration = self._calibration(campaign)

        def measure() -> list[KernelTime] | Failure:
            return calibration.measure(
                kernel, [_ABANDON_BEYOND * us for us in campaign.best_by_size_us]
            )

        self._measuring[self._measurer.runner.pool.submit(measure)] = campaign, kernel

    def _collect(self) -> None:
        running: list[Future[Any]] = [*self._compiling, *self._measuring]
        # With nothing running, a future that never ends makes this a pause.
        for future in wait(running or [Future()], _POLL_S, FIRST_COMPLETED).done:
            if future in self._compiling:
                self._compiled(*self._compiling.pop(future), future.result())
                continue
            binary = self._measuring.pop(future)
            try:
                self._measured(binary, future.result())
            except DispatchError as error:
                binary[0].in_flight -= len(self._waiting.pop(binary))
                self._agenda.abandon(binary[0], error)

    def _compiled(self, campaign: Campaign, candidate: Candidate, kernel: Kernel | Failure) -> None:
        if isinstance(kernel, Failure):
            self._finish(campaign, candidate, _failed(candidate, kernel))
            return
        knobs, config, digest = candidate.knobs, candidate.config, kernel.digest
        if original := campaign.history.with_digest(digest):
            status = Outcome.DUPLICATE if original.time_us else original.status
            trial = replace(original, knobs=knobs, config=config, status=status)
            self._finish(campaign, candidate, replace(trial, detail=f"as trial {original.id}"))
        elif kernel == campaign.lead.default and self._measurer.builder.start_spec is None:
            time_us = campaign.lead.default_us
            trial = Trial(knobs, config, Outcome.DUPLICATE, time_us, "as the default", digest)
            self._finish(campaign, candidate, trial)
        elif (campaign, kernel) in self._waiting:
            self._waiting[campaign, kernel].append(candidate)
        else:
            self._waiting[campaign, kernel] = [candidate]
            self._queued.append((campaign, kernel))

    def _measured(self, binary: _Binary, result: list[KernelTime] | Failure) -> None:
        (campaign, kernel), (first, *twins) = binary, self._waiting.pop(binary)
        if isinstance(result, Failure):
            trial = _failed(first, result, kernel.digest)
        else:
            times_us = [each.time_us for each in result]
            campaign.note_times(first.config, times_us)
            is_hopeless = all(each.abandoned for each in result)
            status = Outcome.ABANDONED if is_hopeless else Outcome.MEASURED
            trial = Trial(
                first.knobs, first.config, status, across_sizes(times_us), "", kernel.digest
            )
        self._finish(campaign, first, trial)
        for twin in twins:
            self._compiled(campaign, twin, kernel)

    def _finish(self, campaign: Campaign, candidate: Candidate, trial: Trial) -> None:
        campaign.tell(candidate, trial)
        self._on_trial()


def _failed(candidate: Candidate, failure: Failure, digest: str | None = None) -> Trial:
    knobs, config = candidate.knobs, candidate.config
    return Trial(knobs, config, failure.cause, detail=failure.detail, digest=digest)
