"""The tuner's handle on one device. Turns the worker's crashes and hangs into failures."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from tuner.device.bench import Bench
from tuner.device.discovery import Device
from tuner.device.ptx_cache import cache_environment
from tuner.device.workload import Timing, Workload
from tuner.errors import DispatchError, MachineError
from tuner.failures import Cause, Failure
from tuner.worker import Worker, WorkerError, WorkerTimeoutError

Result = TypeVar("Result")

_LOAD_TIMEOUT_S = 600


class DeviceRunner:
    def __init__(self, device: Device, scratch: Path) -> None:
        self._device = device
        self._worker = Worker(functools.partial(Bench, device.uri), cache_environment(scratch))
        self._loaded: Workload | None = None

    def open(self) -> str:
        """Starts the worker, and returns the name of its timer."""
        try:
            return self._worker.call(_LOAD_TIMEOUT_S, Bench.timer_name)
        except WorkerError as error:
            raise MachineError(f"Cannot open {self._device.uri}: {error}") from error

    def measure(
        self, workload: Workload, binary: bytes, timeout_s: float, cutoff_us: float = math.inf
    ) -> Timing | Failure:
        outcome = self._guarded(
            workload, lambda: self._worker.call(timeout_s, Bench.measure, binary, cutoff_us)
        )
        if isinstance(outcome, Failure):
            self._loaded = None  # a wrong kernel may have written over the inputs
        return outcome

    def race(
        self,
        workload: Workload,
        binaries: Sequence[bytes],
        rounds: int,
        seed: int,
        timeout_s: float,
    ) -> list[list[float] | Failure] | Failure:
        return self._guarded(
            workload, lambda: self._worker.call(timeout_s, Bench.race, binaries, rounds, seed)
        )

    def close(self) -> None:
        self._worker.close()

    def _guarded(self, workload: Workload, call: Callable[[], Result]) -> Result | Failure:
        self._load(workload)
        try:
            return call()
        except WorkerTimeoutError as error:
            return Failure(Cause.HANG, str(error))
        except WorkerError as error:
            return Failure(Cause.DEVICE_FAULT, str(error))

    def _load(self, workload: Workload) -> None:
        if self._loaded is workload and self._worker.is_running:
            return
        try:
            self._worker.call(_LOAD_TIMEOUT_S, Bench.load, workload)
        except WorkerError as error:
            # No candidate is to blame, so none may be stored as failed.
            raise DispatchError(
                f"its buffers do not load on {self._device.uri}: {error}"
            ) from error
        self._loaded = workload
