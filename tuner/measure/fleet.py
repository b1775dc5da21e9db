"""Shares work among a run's devices, and retires those that are lost or that keep failing."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from tuner.errors import DeviceError, DeviceLostError, DispatchError, MachineError
from tuner.failures import Cause, Failure
from tuner.measure.runner import DeviceRunner

Result = TypeVar("Result")

STRIKES = 3  # failures in a row, at work that another device then did
_OPINIONS = 2  # devices that must fail at a job before the job is to blame
_DOUBTFUL = (Cause.DEVICE_FAULT, Cause.HANG)  # a wrong result never gets a second chance


class Fleet:
    """Any thread may call it."""

    def __init__(self, runners: Sequence[DeviceRunner], notify: Callable[[str], None]) -> None:
        self.in_service, self._notify = list(runners), notify
        self._jobs, self._strikes = Counter[DeviceRunner](), Counter[DeviceRunner]()
        self._drifting: set[DeviceRunner] = set()
        self._lock = threading.RLock()

    def open(self) -> str:
        """Starts the workers, and returns the name of the timer that they use."""
        with ThreadPoolExecutor(len(self.in_service)) as pool:
            opened = {each: pool.submit(each.open) for each in self.in_service}
        timers = {}
        for runner, timer in opened.items():
            try:
                timers[runner] = timer.result()
            except (DeviceError, DeviceLostError) as error:
                self._retire(runner, f"it cannot be opened ({error})")
        ((usual, _),) = Counter(timers.values()).most_common(1)
        for runner in (each for each in timers if timers[each] != usual):
            self._retire(runner, f"its timer is {timers[runner]}, and the others' is {usual}")
        return usual

    def run(self, job: Callable[[DeviceRunner], Result], near: str = "") -> Result:
        """On the least busy device, if possible of the node `near`. If that fails, on another.

        A job fails by raising a `DispatchError`, or by returning a fault or a hang.
        """
        setbacks: dict[DeviceRunner, Result | DispatchError] = {}
        while len(_opinions(setbacks.values())) < _OPINIONS:
            with self._lending(setbacks, near) as runner:
                if runner is None:
                    break
                try:
                    result = job(runner)
                except DeviceLostError as error:
                    self._retire(runner, str(error))
                except DispatchError as error:
                    setbacks[runner] = error
                else:
                    if not (isinstance(result, Failure) and result.cause in _DOUBTFUL):
                        self._settle(runner, {each: str(why) for each, why in setbacks.items()})
                        return result
                    setbacks[runner] = result
        if not setbacks:
            raise MachineError("No device is left. The same command resumes the run.")
        verdict, *_ = *_opinions(setbacks.values()), *setbacks.values()
        if isinstance(verdict, DispatchError):
            raise verdict
        return verdict

    def note_drift(self, runner: DeviceRunner, slowdown: float) -> None:
        with self._lock:
            if runner not in self._drifting:
                self._drifting.add(runner)
                self._notify(
                    f"{runner.device.name} drifts: a default's time there moved by "
                    f"{slowdown - 1:+.0%}. Trials are scaled to make up for that."
                )

    @contextmanager
    def _lending(self, tried: Collection[DeviceRunner], near: str) -> Iterator[DeviceRunner | None]:
        def drawbacks(each: DeviceRunner) -> tuple[bool, bool, int]:
            is_poor_witness = bool(tried and self._strikes[each])
            return is_poor_witness, bool(near) and each.device.node != near, self._jobs[each]

        with self._lock:
            untried = (each for each in self.in_service if each not in tried)
            runner = min(untried, key=drawbacks, default=None)
            self._jobs.update(filter(None, [runner]))
        try:
            yield runner
        finally:
            with self._lock:
                self._jobs.subtract(filter(None, [runner]))

    def _settle(self, sound: DeviceRunner, failed: dict[DeviceRunner, str]) -> None:
        with self._lock:
            self._strikes[sound] = 0
            self._strikes.update(failed.keys())
            for runner, why in failed.items():
                if self._strikes[runner] >= STRIKES and self.in_service != [runner]:
                    self._retire(runner, f"it keeps failing where others do not ({why})")

    def _retire(self, runner: DeviceRunner, why: str) -> None:
        with self._lock:
            if runner not in self.in_service:
                return
            self.in_service.remove(runner)
            if not self.in_service:
                raise MachineError(
                    f"No device is left to use. The last was {runner.device.name}: {why}."
                )
            self._notify(f"Going on without {runner.device.name}: {why}. No trial is lost.")


def _opinions(setbacks: Collection[Result | DispatchError]) -> list[Result | DispatchError]:
    """Those that may be the job's own fault."""
    return [each for each in setbacks if not isinstance(each, DeviceError)]
