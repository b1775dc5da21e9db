"""Shares work among a run's devices, and retires those that are lost or that keep failing."""

import itertools
import statistics
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from tuner.device.timers import timer_warning
from tuner.device.workload import Workload
from tuner.errors import DeviceError, DeviceLostError, DispatchError, MachineError
from tuner.failures import Cause, Failure
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.policy import Policy

Result = TypeVar("Result")

MAX_FAILURES = 3  # of a device in a row, at work that another device then did
_DEVICES_TO_BLAME_JOB = 2
_RETRIED = (Cause.DEVICE_FAULT, Cause.HANG)  # a wrong result never gets a second chance


class Runner:
    """Any thread may call it."""

    def __init__(
        self, workers: Sequence[DeviceWorker], policy: Policy, notify: Callable[[str], None]
    ) -> None:
        self.workers, self.policy, self._notify = workers, policy, notify
        self.in_service, self.pool = list(workers), ThreadPoolExecutor(len(workers))
        self._jobs, self._failures = Counter[DeviceWorker](), Counter[DeviceWorker]()
        self._drifting: set[DeviceWorker] = set()
        self._lock = threading.RLock()
        self.timer = ""  # until it is opened

    def open(self) -> str:
        """Starts the workers, and returns the name of the timer that they use."""
        opening = {worker: self.pool.submit(worker.open) for worker in self.in_service}
        timers = {}
        for worker, timer in opening.items():
            try:
                timers[worker] = timer.result()
            except (DeviceError, DeviceLostError) as error:
                self._retire(worker, f"it cannot be opened ({error})")
        self.timer = usual = statistics.mode(timers.values())
        for worker, name in timers.items():
            if name != usual:
                self._retire(worker, f"its timer is {name}, and the others' is {usual}")
        if warning := timer_warning(self.workers[0].device.uri, usual):
            self._notify(warning)
        return usual

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
        self.pool.shutdown(cancel_futures=True)

    @contextmanager
    def unloading(self, workloads: Sequence[Workload]) -> Iterator[None]:
        """After the block, no device keeps their buffers."""
        try:
            yield
        finally:
            for worker, workload in itertools.product(self.workers, workloads):
                worker.forget(workload)

    def run(self, job: Callable[[DeviceWorker], Result], near: str = "") -> Result:
        """On the least busy device, if possible of the node `near`. If that fails, on another.

        A job fails by raising a `DispatchError`, or by returning a fault or a hang.
        """
        failed: dict[DeviceWorker, Result | DispatchError] = {}
        of_job: list[Result | DispatchError] = []  # those that may be the job's own fault
        while len(of_job) < _DEVICES_TO_BLAME_JOB and (worker := self._take(failed, near)):
            try:
                result = job(worker)
            except DeviceLostError as error:
                self._retire(worker, str(error))
            except DispatchError as error:
                failed[worker] = error
            else:
                if not (isinstance(result, Failure) and result.cause in _RETRIED):
                    self._count_failures(worker, failed)
                    return result
                failed[worker] = result
            finally:
                with self._lock:
                    self._jobs[worker] -= 1
            of_job = [why for why in failed.values() if not isinstance(why, DeviceError)]
        if not failed:
            raise MachineError("No device is left. The same command resumes the run.")
        outcome, *_ = *of_job, *failed.values()
        if isinstance(outcome, DispatchError):
            raise outcome
        return outcome

    def note_drift(self, worker: DeviceWorker, slowdown: float) -> None:
        with self._lock:
            if worker not in self._drifting:
                self._drifting.add(worker)
                self._notify(
                    f"{worker.device.name} drifts: a default's time there moved by "
                    f"{slowdown - 1:+.0%}. Trials are scaled to make up for that."
                )

    def _take(self, tried: Collection[DeviceWorker], near: str) -> DeviceWorker | None:
        def drawbacks(worker: DeviceWorker) -> tuple[bool, bool, int]:
            is_unfit_to_retry = bool(tried and self._failures[worker])
            return is_unfit_to_retry, bool(near) and worker.device.node != near, self._jobs[worker]

        with self._lock:
            untried = (worker for worker in self.in_service if worker not in tried)
            if chosen := min(untried, key=drawbacks, default=None):
                self._jobs[chosen] += 1
            return chosen

    def _count_failures(self, passed: DeviceWorker, failed: Mapping[DeviceWorker, object]) -> None:
        with self._lock:
            self._failures[passed] = 0
            for worker, why in failed.items():
                self._failures[worker] += 1
                if self._failures[worker] >= MAX_FAILURES and self.in_service != [worker]:
                    self._retire(worker, f"it keeps failing where others do not ({why})")

    def _retire(self, worker: DeviceWorker, why: str) -> None:
        with self._lock:
            if worker not in self.in_service:
                return
            self.in_service.remove(worker)
            if not self.in_service:
                raise MachineError(
                    f"No device is left to use. The last was {worker.device.name}: {why}."
                )
            self._notify(f"Going on without {worker.device.name}: {why}. No trial is lost.")
