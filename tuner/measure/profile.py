"""Measures every dispatch as IREE compiles it by default, to see where a model's time goes."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from candidates.target import Target
from tuner.compiler.kernels import Kernel
from tuner.device.workload import BufferData, KernelTime, Workload
from tuner.errors import DispatchError
from tuner.failures import Failure
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Case, Found
from tuner.program.element_types import BUFFER_TYPES, FLOAT_TYPES
from tuner.program.invocation import Invocation
from tuner.program.roofline import roofline_us
from tuner.program.signature import Argument
from tuner.reference.inputs import indices

_PATTERN_ELEMENTS = 65_521  # a prime, so that no two rows of a tensor are alike
_USUAL_SLOWDOWN = 4  # of a dispatch that was not measured, against the roofline

# The share of its input's time that a microsecond is, in each call.
Weights = Mapping[Invocation, float]


@dataclass(frozen=True)
class Rates:
    """Of a measured dispatch. Times are for one call."""

    time_us: float
    share: float  # of the time of all that were measured
    tflops: float | None
    gb_per_s: float
    roofline_us: float


@dataclass(frozen=True)
class Profile:
    target: Target
    measured_us: Mapping[Case, float] = field(default_factory=dict)
    failures: Mapping[Found, str] = field(default_factory=dict)

    def time_us(self, case: Case) -> float:
        return self.measured_us.get(case) or _USUAL_SLOWDOWN * roofline_us(case, self.target)

    def rates(self, dispatches: Sequence[Found]) -> dict[Found, Rates]:
        known = self.measured_us.keys()
        measured = [found for found in dispatches if found.cases and known >= set(found.cases)]
        totals_us = self.spent_us(measured)
        weights = weights_of(totals_us)
        if len({call.source for call in totals_us}) > 1:  # as parts of one workload
            weights = dict.fromkeys(totals_us, 1 / totals_us.total())

        def of(found: Found) -> Rates:
            time_us, spent_us = found.typical(self.time_us), self.spent_us([found])
            return Rates(
                time_us=time_us,
                share=share_of(spent_us, weights),
                tflops=found.flops / time_us / 1e6 or None,
                gb_per_s=found.typical(lambda case: case.traffic_bytes) / time_us / 1e3,
                roofline_us=found.typical(lambda case: roofline_us(case, self.target)),
            )

        return {found: of(found) for found in measured}

    def spent_us(self, dispatches: Sequence[Found]) -> Counter[Invocation]:
        return by_invocation(dispatches, self.time_us)


def by_invocation(
    dispatches: Sequence[Found], time_us: Callable[[Case], float]
) -> Counter[Invocation]:
    """The time that all the calls of these dispatches take, in each call of a model."""
    totals: Counter[Invocation] = Counter()
    for case in (case for dispatch in dispatches for case in dispatch.cases):
        totals.update({call: calls * time_us(case) for call, calls in case.calls.items()})
    return totals


def weights_of(totals_us: Mapping[Invocation, float]) -> Weights:
    """Each input counts alike, and within it each way of calling it. A shape file is one input."""
    ways, files_us = Counter(call.source for call in totals_us), defaultdict[str, float](float)
    for call, time_us in totals_us.items():
        files_us[call.source.file] += time_us / ways[call.source]

    def weight(call: Invocation) -> float:
        whole_us = files_us[call.source.file] if call.source.file else totals_us[call]
        return 1 / whole_us / ways[call.source] if whole_us else 0

    return {call: weight(call) for call in totals_us}


def share_of(part_us: Mapping[Invocation, float], weights: Weights) -> float:
    return sum(time_us * weights.get(call, 0) for call, time_us in part_us.items())


def measure_profile(
    measurer: Measurer,
    dispatches: Sequence[Found],
    target: Target,
    seed: int,
    should_stop: Callable[[], bool],
) -> Profile:
    """Results are not checked here, but every operand that indexes memory is valid."""
    builder, runner = measurer.builder, measurer.runner
    defaults = {found: builder.default_of(found) for found in dispatches if found.cases}
    while not (runner.policy.overlaps or should_stop()) and wait(defaults.values(), 0.1).not_done:
        pass  # compiling would disturb the timings
    rng = np.random.default_rng(seed)

    def measure(case: Case, kernel: Kernel) -> KernelTime | Failure | DispatchError:
        with tempfile.TemporaryDirectory(dir=builder.kernels.scratch) as folder:
            buffers = tuple(
                _pattern(argument, case.index_limits.get(i), Path(folder, str(i)), rng)
                for i, argument in enumerate(case.arguments)
            )
            workload = Workload(buffers, {}, case.scalars)
            try:
                with runner.unloading([workload]):
                    return runner.run(lambda worker: worker.measure(workload, kernel.binary))
            except DispatchError as error:
                return error

    measured_us, failures = {}, {}
    for found, default in defaults.items():
        if should_stop():
            break
        _, kernel = default.result()
        for case in found.cases:
            result = kernel if isinstance(kernel, Failure) else measure(case, kernel)
            if isinstance(result, KernelTime):
                measured_us[case] = result.time_us
            else:
                failures[found] = str(result)
    return Profile(target, measured_us, failures)


def _pattern(
    argument: Argument, index_limit: int | None, file: Path, rng: np.random.Generator
) -> BufferData:
    count, name = min(argument.elements, _PATTERN_ELEMENTS), argument.element_type
    if name not in BUFFER_TYPES:
        values = np.zeros(count * argument.element_bytes, np.uint8)
    elif index_limit:
        values = indices(Argument((count,), name, argument.access), rng, index_limit)
    else:
        values = rng.uniform(*(-1, 1) if name in FLOAT_TYPES else (1, 8), count).astype(
            BUFFER_TYPES[name]
        )
    file.write_bytes(values.tobytes())  # `tofile` would not say why it failed
    return BufferData(argument.elements, name, argument.element_bytes, file, None)
