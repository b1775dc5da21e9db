"""Shares work among a run's devices, and retires those that are lost or that keep failing."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from tuner.device.workload import Workload
from tuner.errors import DeviceError, DeviceLostError, DispatchError, MachineError
from tuner.failures import Cause, Failure
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.policy import Policy

Result = TypeVar("Result")

STRIKES = 3  # failures in a row, at work that another device then did
_OPINIONS = 2  # devices that must fail at a job before the job is to blame
_DOUBTFUL = (Cause.DEVICE_FAULT, Cause.HANG)  # a wrong result never gets a second chance


class Runner:
    """Any thread may call it."""

    def __init__(
        self, workers: Sequence[DeviceWorker], policy: Policy, notify: Callable[[str], None]
    ) -> None:
        self.workers, self.policy, self._notify = workers, policy, notify
        self.in_service, self.pool = list(workers), ThreadPoolExecutor(len(workers))
        self._jobs, self._strikes = Counter[DeviceWorker](), Counter[DeviceWorker]()
        self._drifting: set[DeviceWorker] = set()
        self._lock = threading.RLock()
        self.timer = ""  # until it is opened

    def open(self) -> str:
        """Starts the workers, and returns the name of the timer that they use."""
        with ThreadPoolExecutor(len(self.in_service)) as pool:
            opened = {each: pool.submit(each.open) for each in self.in_service}
        timers = {}
        for worker, timer in opened.items():
            try:
                timers[worker] = timer.result()
            except (DeviceError, DeviceLostError) as error:
                self._retire(worker, f"it cannot be opened ({error})")
        ((usual, _),) = Counter(timers.values()).most_common(1)
        for worker in (each for each in timers if timers[each] != usual):
            self._retire(worker, f"its timer is {timers[worker]}, and the others' is {usual}")
        self.timer = usual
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
        setbacks: dict[DeviceWorker, Result | DispatchError] = {}
        while len(_opinions(setbacks.values())) < _OPINIONS:
            with self._lending(setbacks, near) as worker:
                if worker is None:
                    break
                try:
                    result = job(worker)
                except DeviceLostError as error:
                    self._retire(worker, str(error))
                except DispatchError as error:
                    setbacks[worker] = error
                else:
                    if not (isinstance(result, Failure) and result.cause in _DOUBTFUL):
                        self._settle(worker, {each: str(why) for each, why in setbacks.items()})
                        return result
                    setbacks[worker] = result
        if not setbacks:
            raise MachineError("No device is left. The same command resumes the run.")
        verdict, *_ = *_opinions(setbacks.values()), *setbacks.values()
        if isinstance(verdict, DispatchError):
            raise verdict
        return verdict

    def note_drift(self, worker: DeviceWorker, slowdown: float) -> None:
        with self._lock:
            if worker not in self._drifting:
                self._drifting.add(worker)
                self._notify(
                    f"{worker.device.name} drifts: a default's time there moved by "
                    f"{slowdown - 1:+.0%}. Trials are scaled to make up for that."
                )

    @contextmanager
    def _lending(self, tried: Collection[DeviceWorker], near: str) -> Iterator[DeviceWorker | None]:
        def drawbacks(each: DeviceWorker) -> tuple[bool, bool, int]:
            is_poor_witness = bool(tried and self._strikes[each])
            return is_poor_witness, bool(near) and each.device.node != near, self._jobs[each]

        with self._lock:
            untried = (each for each in self.in_service if each not in tried)
            worker = min(untried, key=drawbacks, default=None)
            self._jobs.update(filter(None, [worker]))
        try:
            yield worker
        finally:
            with self._lock:
                self._jobs.subtract(filter(None, [worker]))

    def _settle(self, sound: DeviceWorker, failed: dict[DeviceWorker, str]) -> None:
        with self._lock:
            self._strikes[sound] = 0
            self._strikes.update(failed.keys())
            for worker, why in failed.items():
                if self._strikes[worker] >= STRIKES and self.in_service != [worker]:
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


def _opinions(setbacks: Collection[Result | DispatchError]) -> list[Result | DispatchError]:
    """Those that may be the job's own fault."""
    return [each for each in setbacks if not isinstance(each, DeviceError)]
