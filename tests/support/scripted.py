"""Device workers that really verify kernels and run models, but give the times that a test says."""

from types import SimpleNamespace

from tuner.device.workload import KernelTime
from tuner.failures import Failure
from tuner.measure.device_worker import DeviceWorker


def answering(**answers):
    """A worker whose model answers each of these methods of `ModelBench` with the function."""

    class Answering(DeviceWorker):
        def open_beside(self, factory):
            real = super().open_beside(factory)

            def call(timeout_s, method, *arguments):
                if answer := answers.get(method.__name__):
                    return answer(*arguments)
                return real.call(timeout_s, method, *arguments)

            return SimpleNamespace(call=call, close=real.close)

    return Answering


def model_taking(default_ms, tuned_ms):
    """An answer to `race`."""
    return lambda call, rounds: [[default_ms] * rounds, [tuned_ms] * rounds]


def raising(error):
    def answer(*_):
        raise error

    return answer


def timing(time_us, **answers):
    """A worker that gives `time_us(workload, binary, is_first)`. A default is measured first."""

    class Timing(answering(**answers)):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._passed = {}  # the binaries of each workload

        def measure(self, workload, binary, *_, **__):
            passed = self._passed.setdefault(workload.key, [])
            if binary not in passed:
                if isinstance(result := super().measure(workload, binary, samples=0), Failure):
                    return result
                passed.append(binary)
            return KernelTime(float(time_us(workload, binary, binary == passed[0])))

    return Timing
