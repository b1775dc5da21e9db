"""Clocks, kernel builders and device workers that tests pass in place of the real ones."""

from dataclasses import dataclass

from tests.support.programs import SABOTAGE
from tuner.compiler.kernels import KernelBuilder
from tuner.device.workload import KernelTime
from tuner.failures import Failure
from tuner.measure.device_worker import DeviceWorker


@dataclass
class Clock:
    now: float = 0.0

    def __call__(self):
        return self.now


def tampering(edit):
    """A kernel builder that passes each program and its spec through `edit` first."""

    class Tampering(KernelBuilder):
        def compile(self, program, spec, *more, **options):
            return super().compile(*edit(program, spec), *more, **options)

    return Tampering


def miscompiling(is_wrong):
    """Sums start from 0.5 in each kernel whose spec `is_wrong`. The default's is None."""

    class Miscompiling(KernelBuilder):
        def build(self, program, spec):
            return super().build(SABOTAGE["wrong"](program) if is_wrong(spec) else program, spec)

    return Miscompiling


class TwiceTheDefault(DeviceWorker):
    """Really verifies each kernel, and says that any but a workload's first is twice as fast."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._defaults = {}

    def measure(self, workload, binary, *_, **__):
        result = super().measure(workload, binary, samples=0)
        is_default = self._defaults.setdefault(workload.key, binary) == binary
        return result if isinstance(result, Failure) else KernelTime(2.0 if is_default else 1.0)
