"""Keeps the compilers and the devices busy with the candidates of any number of searches."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any, Protocol

from candidates.space import Candidate
from candidates.spec import SpecEntry, render_spec
from tuner.campaign import Campaign
from tuner.compiler import Compiler
from tuner.device.runner import DeviceRunner
from tuner.device.workload import Timing
from tuner.dispatch import across_sizes
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.kernels import Kernel, KernelBuilder
from tuner.lab import Lab
from tuner.trial import Outcome, Trial

_ABANDON_BEYOND = 1.5  # times the best so far
_POLL_S = 0.1
_HOST_BATCH_PER_JOB = 4

_Binary = tuple[Campaign, Kernel]


def batch_size(lab: Lab) -> int:
    return lab.jobs * (_HOST_BATCH_PER_JOB if lab.measures_on_host else 1)


class Agenda(Protocol):
    def choose(self, count: int) -> list[tuple[Campaign, Candidate]]:
        """Up to so many trials. Where the host measures, it is asked only when all is quiet."""

    def is_done(self) -> bool: ...

    def abandon(self, campaign: Campaign, error: DispatchError) -> None: ...


class TrialLoop:
    """Runs on one thread, which alone touches the searches and the store."""

    def __init__(self, lab: Lab, agenda: Agenda, on_trial: Callable[[], None]) -> None:
        self._lab, self._agenda, self._on_trial = lab, agenda, on_trial
        self._compiling: dict[Future[Kernel | Failure], tuple[Campaign, Candidate]] = {}
        self._queued: deque[_Binary] = deque()
        self._measuring: dict[Future[list[Timing] | Failure], tuple[_Binary, DeviceRunner]] = {}
        # The candidates that compiled to each queued or running binary.
        self._waiting: dict[_Binary, list[Candidate]] = {}
        self._idle = list(lab.runners)

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Once it is told to stop, compiles in flight are lost."""
        with Compiler() as compiler:
            builder = replace(self._lab.builder, compiler=compiler, verify_ir=False)
            while not (should_stop() or self._agenda.is_done()):
                if (room := self._room_to_compile()) > 0:
                    for campaign, candidate in self._agenda.choose(room):
                        self._start_compile(builder, campaign, candidate)
                while self._queued and self._idle and self._may_measure():
                    self._start_measurement()
                self._collect()
        wait(self._compiling)  # their folders must not outlast the run's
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

    def _start_compile(
        self, builder: KernelBuilder, campaign: Campaign, candidate: Candidate
    ) -> None:
        spec = render_spec([SpecEntry(campaign.lead.dispatch.problem, candidate.config)])
        future = self._lab.compile_pool.submit(builder.build, campaign.lead.harness, spec)
        self._compiling[future] = campaign, candidate

    def _start_measurement(self) -> None:
        (campaign, kernel), runner = self._queued.popleft(), self._idle.pop()
        cutoffs_us = [_ABANDON_BEYOND * each for each in campaign.best_by_size_us]

        def measure() -> list[Timing] | Failure:
            failure = campaign.lead.check_awkward_sizes(runner, kernel)
            return failure or campaign.lead.measure(runner, kernel, cutoffs_us)

        self._measuring[self._lab.device_pool.submit(measure)] = (campaign, kernel), runner

    def _collect(self) -> None:
        running: list[Future[Any]] = [*self._compiling, *self._measuring]
        # With nothing running, a future that never ends makes this a pause.
        for future in wait(running or [Future()], _POLL_S, FIRST_COMPLETED).done:
            if future in self._compiling:
                self._compiled(*self._compiling.pop(future), future.result())
                continue
            binary, runner = self._measuring.pop(future)
            self._idle.append(runner)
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
        elif kernel == campaign.lead.default and self._lab.start_spec is None:
            time_us = campaign.lead.default_us
            trial = Trial(knobs, config, Outcome.DUPLICATE, time_us, "as the default", digest)
            self._finish(campaign, candidate, trial)
        elif (campaign, kernel) in self._waiting:
            self._waiting[campaign, kernel].append(candidate)
        else:
            self._waiting[campaign, kernel] = [candidate]
            self._queued.append((campaign, kernel))

    def _measured(self, binary: _Binary, result: list[Timing] | Failure) -> None:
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
