"""The tuner's handle on one device. Turns the worker's crashes and hangs into failures."""

import functools
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from tuner.backends.machines import Machines
from tuner.device.bench import Bench
from tuner.device.discovery import Device
from tuner.device.vendor.blas import BLAS_ENVIRONMENT
from tuner.device.vendor.routines import NoVendor, Routine, VendorTime
from tuner.device.workload import KernelTime, Workload
from tuner.errors import DeviceError
from tuner.failures import Cause, Failure
from tuner.stats.gain import Rounds
from tuner.system import host
from tuner.system.worker import (
    Callee,
    WorkerError,
    WorkerKilledError,
    WorkerTimeoutError,
    once_more_if_killed,
)

Result = TypeVar("Result")

USUAL_SAMPLES = 3
_LOAD_TIMEOUT_S = 600
_DEFAULTS_TIMEOUT_S = 1800  # for a default, of whose time nothing is known
_USABLE_MEMORY = 0.2  # for workloads that may be wanted again


class DeviceWorker:
    """Any thread may call it. One that holds `turn` has the device to itself."""

    def __init__(self, device: Device, machines: Machines) -> None:
        self.device, self._machines = device, machines
        bench = functools.partial(Bench, device.uri)
        self._worker = machines.open_worker(device, bench, BLAS_ENVIRONMENT)
        self._loaded: dict[int, int] = {}  # each workload's bytes, the latest used last
        self._forgotten: deque[int] = deque()
        self._room = _USABLE_MEMORY * (device.memory_bytes or host.memory_bytes())
        self.turn = threading.RLock()

    def open(self) -> str:
        """Starts the worker, and returns the name of its timer."""
        try:
            return once_more_if_killed(lambda: self._worker.call(_LOAD_TIMEOUT_S, Bench.timer_name))
        except WorkerError as error:
            raise DeviceError(str(error)) from error

    def open_beside(self, factory: Callable[[], Result]) -> Callee[Result]:
        """Another process on the same device, which the caller closes."""
        return self._machines.open_worker(self.device, factory, {})

    def measure(
        self,
        workload: Workload,
        binary: bytes,
        timeout_s: float = _DEFAULTS_TIMEOUT_S,
        cutoff_us: float = math.inf,
        samples: int = USUAL_SAMPLES,
        rival_us: float | None = None,
    ) -> KernelTime | Failure:
        return self.call(workload, timeout_s, Bench.measure, binary, samples, cutoff_us, rival_us)

    def race(
        self, workload: Workload, binaries: Sequence[bytes], timeout_s: float, swaps: Sequence[bool]
    ) -> Rounds | Failure:
        return self.call(workload, timeout_s, Bench.race, *binaries, swaps)

    def check_repeatable(
        self, workload: Workload, binary: bytes, timeout_s: float, runs: int
    ) -> Failure | None:
        return self.call(workload, timeout_s, Bench.check_repeatable, binary, runs)

    def forget(self, workload: Workload) -> None:
        """Its buffers are freed when the next workload is loaded. It never waits for a turn."""
        self._forgotten.append(workload.key)

    def measure_vendor(self, routine: Routine) -> VendorTime | NoVendor:
        """One sample, by the timer that times the kernels."""
        try:
            return self._worker.call(_LOAD_TIMEOUT_S, Bench.measure_vendor, routine)
        except WorkerError as error:
            self._loaded.clear()  # the buffers went with the worker
            return NoVendor(f"the vendor's library failed ({error})")

    def restart(self) -> None:
        """What follows runs in a new process, on new buffers."""
        with self.turn:
            self._worker.stop()
            self._loaded.clear()

    def close(self) -> None:
        self._worker.close()

    def call(
        self, workload: Workload, timeout_s: float, method: Callable[..., Result], *rest: object
    ) -> Result | Failure:
        """Calls a method of `Bench` with the workload's key, once its buffers are loaded."""

        def attempt() -> Result:
            try:
                self._load(workload)
                return self._worker.call(timeout_s, method, workload.key, *rest)
            except WorkerError:
                self._loaded.clear()  # the buffers went with the worker
                raise

        with self.turn:
            result: Result | Failure
            try:
                result = once_more_if_killed(attempt)
            except WorkerTimeoutError as error:
                result = Failure(Cause.HANG, str(error))
            except WorkerKilledError as error:
                raise DeviceError(f"on {self.device.name}, {error}, twice") from error
            except WorkerError as error:
                result = Failure(Cause.DEVICE_FAULT, str(error))
            if isinstance(result, Failure) and result.cause is not Cause.INEXACT:
                self._loaded.clear()  # a wrong kernel may have written over any buffer
            return result

    def _load(self, workload: Workload) -> None:
        while self._forgotten:
            self._loaded.pop(self._forgotten.popleft(), None)
        if self._loaded.pop(workload.key, None) is None:
            while self._loaded and sum(self._loaded.values()) + workload.device_bytes > self._room:
                del self._loaded[next(iter(self._loaded))]
            try:
                self._worker.call(_LOAD_TIMEOUT_S, Bench.load, workload, set(self._loaded))
            except WorkerKilledError:
                raise
            except WorkerError as error:
                self._loaded.clear()
                # No candidate is to blame, so none may be stored as failed.
                name = self.device.name
                raise DeviceError(f"the buffers do not load on {name}: {error}") from error
        self._loaded[workload.key] = workload.device_bytes
