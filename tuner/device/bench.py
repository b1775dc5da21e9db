"""Verifies and times kernels on one device. Lives in that device's worker process."""

import functools
import statistics
from collections.abc import Callable

from tuner.device.buffers import DeviceBuffers
from tuner.device.runtime import Runtime
from tuner.device.timers import Launch, Timer, best_timer, take_sample
from tuner.device.vendor import prepare_call
from tuner.device.vendor.call import VendorTiming
from tuner.device.vendor.routines import NoVendor, Routine
from tuner.device.workload import Timing, Workload
from tuner.failures import Cause, Failure

_LOADED_PROGRAMS = 16  # enough for the finals, which come back to each kernel many times
# A first launch meets cold caches, so it must be much worse than the cutoff to condemn a kernel.
_COLD_FACTOR = 2
_COLD_US = 200


class Bench:
    def __init__(self, uri: str, make_timer: Callable[[str], Timer] = best_timer) -> None:
        self._runtime = Runtime(uri)
        self._load_program = functools.lru_cache(_LOADED_PROGRAMS)(self._runtime.load)
        self._vendor_call = functools.lru_cache(1)(functools.partial(prepare_call, uri=uri))
        self._timer = make_timer(uri)
        self._buffers: DeviceBuffers | None = None

    def timer_name(self) -> str:
        return self._timer.name

    def load(self, workload: Workload) -> None:
        self._buffers = None  # frees the old buffers first
        self._vendor_call.cache_clear()
        self._buffers = DeviceBuffers(self._runtime, workload)

    def measure(self, binary: bytes, samples: int, cutoff_us: float) -> Timing | Failure:
        """Verifies a kernel, then times it until it proves slower than the cutoff."""
        launch = self._launcher(binary)
        first = self._verified_run(launch)
        if isinstance(first, Failure):
            return first
        if first > _COLD_FACTOR * cutoff_us + _COLD_US:
            return Timing(first, abandoned=True)
        times: list[float] = []
        while len(times) < samples:
            times.append(take_sample(self._timer, launch, min([first, *times])))
            if min(times) > cutoff_us:
                return Timing(min(times), abandoned=True)
        return Timing(statistics.median(times))

    def check_repeatable(self, binary: bytes, runs: int) -> Failure | None:
        """A race can hide within the tolerance, but hardly in every bit of every run."""
        launch, buffers = self._launcher(binary), self._loaded
        if isinstance(first := self._verified_run(launch), Failure):
            return first
        snapshot = buffers.snapshot()
        for run in range(2, runs + 1):
            buffers.reset_outputs()
            launch(1)
            if changed := buffers.count_changed_elements(snapshot):
                detail = f"{changed:,} elements differ between runs 1 and {run} on the same inputs"
                return Failure(Cause.WRONG_RESULT, detail)
        return None

    def measure_vendor(self, routine: Routine) -> VendorTiming | NoVendor:
        call = self._vendor_call(routine)
        return call if isinstance(call, NoVendor) else call.measure(self._timer)

    @property
    def _loaded(self) -> DeviceBuffers:
        assert self._buffers is not None, "no workload is loaded"
        return self._buffers

    def _launcher(self, binary: bytes) -> Launch:
        program, arguments = self._load_program(binary), self._loaded.arguments
        return lambda launches: program.call("run", launches, *arguments)

    def _verified_run(self, launch: Launch) -> float | Failure:
        self._loaded.reset_outputs()
        time_us = self._timer.time_us(launch, 1)
        if wrong := self._loaded.count_wrong_elements():
            return Failure(Cause.WRONG_RESULT, f"{wrong:,} elements differ from the reference")
        return time_us
