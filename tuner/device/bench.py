"""Verifies and times kernels on one device. Lives in that device's worker process."""

import functools
import statistics
from collections.abc import Callable, Collection, Sequence

from tuner.device.buffers import DeviceBuffers
from tuner.device.runtime import Runtime
from tuner.device.timers import Launch, Submission, Timer, best_timer, take_batch, take_sample
from tuner.device.vendor import prepare_call
from tuner.device.vendor.routines import NoVendor, Routine, VendorTime
from tuner.device.workload import KernelTime, Workload
from tuner.failures import Cause, Failure
from tuner.stats.difference import Difference
from tuner.stats.gain import Rounds
from tuner.stats.interleave import interleave, swapped

_LOADED_PROGRAMS = 32  # enough for the finals, which come back to each kernel many times
# A first launch meets cold caches, so it must be much worse than the cutoff to abandon a kernel.
_COLD_FACTOR = 2
_COLD_US = 200


class Bench:
    """It holds several workloads, and each call names one by its key."""

    def __init__(self, uri: str, make_timer: Callable[[str], Timer] = best_timer) -> None:
        self._runtime = Runtime(uri)
        self._load_program = functools.lru_cache(_LOADED_PROGRAMS)(self._runtime.load)
        self._load_checker = functools.cache(self._runtime.load)
        self._vendor_call = functools.lru_cache(1)(functools.partial(prepare_call, uri=uri))
        self._timer = make_timer(uri)
        self._buffers: dict[int, DeviceBuffers] = {}

    def timer_name(self) -> str:
        return self._timer.name

    def load(self, workload: Workload, keep: Collection[int] = ()) -> None:
        self._buffers = {key: buffers for key, buffers in self._buffers.items() if key in keep}
        self._vendor_call.cache_clear()
        checkers = {name: self._load_checker(binary) for name, binary in workload.checkers.items()}
        self._buffers[workload.key] = buffers = DeviceBuffers(self._runtime, workload, checkers)
        if workload.exactly_as:
            buffers.exact = self._run_once(workload.key, workload.exactly_as).snapshot()

    def measure(
        self, key: int, binary: bytes, samples: int, cutoff_us: float, rival_us: float | None = None
    ) -> KernelTime | Failure:
        """Verifies a kernel, then times it until it proves slower than the cutoff."""
        launch = self._launcher(key, binary)
        first = self._verified_run(key, launch)
        if isinstance(first, Failure):
            return first
        if first > _COLD_FACTOR * cutoff_us + _COLD_US:
            return KernelTime(first, abandoned=True)
        times: list[float] = []
        while len(times) < samples:
            times.append(take_sample(self._timer, launch, min([first, *times]), rival_us))
            if min(times) > cutoff_us:
                return KernelTime(min(times), abandoned=True)
        return KernelTime(statistics.median(times or [first]))

    def race(
        self, key: int, default: bytes, tuned: bytes, swaps: Sequence[bool]
    ) -> Rounds | Failure:
        """Verifies the tuned kernel, and times both in a round for each of `swaps`."""
        launches = self._launcher(key, default), self._launcher(key, tuned)
        if isinstance(failure := self._verified_run(key, launches[1]), Failure):
            return failure
        timer = self._timer
        about_us = {launch: min(timer.time_us(launch, 1) for _ in range(2)) for launch in launches}
        race = interleave(
            launches, lambda own: take_batch(timer, own, about_us[own]), swapped(swaps)
        )
        return list(zip(race.samples[launches[0]], race.samples[launches[1]], strict=True))

    def check_repeatable(self, key: int, binary: bytes, runs: int) -> Failure | None:
        """A race can hide within the tolerance, but hardly in every bit of every run."""
        if isinstance(first := self._verified_run(key, self._launcher(key, binary)), Failure):
            return first
        snapshot = self._buffers[key].snapshot()
        for run in range(2, runs + 1):
            if changed := self._run_once(key, binary).count_changed_elements(snapshot):
                detail = f"{changed:,} elements differ between runs 1 and {run} on the same inputs"
                return Failure(Cause.WRONG_RESULT, detail)
        return None

    def difference(self, key: int, expected: bytes, found: bytes) -> Difference:
        """Between the outputs of two kernels."""
        outputs = (self._run_once(key, binary).download_outputs() for binary in (expected, found))
        return Difference.worst(map(Difference.between, *outputs))

    def measure_vendor(self, routine: Routine) -> VendorTime | NoVendor:
        call = self._vendor_call(routine)
        return call if isinstance(call, NoVendor) else call.measure(self._timer)

    def _launcher(self, key: int, binary: bytes) -> Launch:
        program, arguments = self._load_program(binary), self._buffers[key].arguments
        return Submission(lambda launches: program.call("run", launches, *arguments))

    def _run_once(self, key: int, binary: bytes) -> DeviceBuffers:
        self._buffers[key].reset_outputs()
        self._launcher(key, binary)(1)
        return self._buffers[key]

    def _verified_run(self, key: int, launch: Launch) -> float | Failure:
        buffers = self._buffers[key]
        buffers.reset_outputs()
        time_us = self._timer.time_us(launch, 1)
        if wrong := buffers.count_wrong_elements():
            return Failure(Cause.WRONG_RESULT, f"{wrong:,} elements differ from the reference")
        if changed := buffers.count_changed_elements(buffers.exact):
            return Failure(Cause.INEXACT, f"{changed:,} elements differ from the default's")
        return time_us
