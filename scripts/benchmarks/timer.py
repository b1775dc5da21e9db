"""Compares the tuner's timers with PyTorch's profiler, which reads CUPTI in its own way.

The profiler watches the shape's ordinary compiled program, in another process, so it shares
neither the tuner's harness nor its timing code.
"""

import functools
import math
import statistics
from contextlib import closing

import iree.runtime as rt
import numpy as np

from tuner.device.bench import Bench
from tuner.device.timers import HostTimer, Timer
from tuner.device.workload import Timing
from tuner.measure.benchmark import Benchmark
from tuner.measure.runner import USUAL_SAMPLES
from tuner.options import Options
from tuner.shapes import Shape
from tuner.system.worker import Worker
from tuner.workspace.plan import make_plan

_REPEATS = 20


def timer(device: str = "cuda://0") -> None:
    """Both timers against CUPTI, on IREE's default kernels for suite:headline. Needs PyTorch."""
    options = Options(device=(device,))
    with (
        make_plan(["suite:headline"], options, to_measure=True) as plan,
        plan.open_lab(options) as lab,
        closing(Worker(functools.partial(Bench, device, _host_timer))) as host_bench,
        closing(Worker(functools.partial(_Profiler, device))) as profiler,
    ):
        print(f"on {plan.devices[0].label}; the tuner's timer is {lab.open_devices()}")
        flags = [*plan.toolchain.flags, f"--iree-hal-benchmark-dispatch-repeat-count={_REPEATS}"]
        for dispatch in plan.inventory.dispatches:
            source = dispatch.sites[0].source
            binary = lab.builder.compiler.run(source.program, flags)
            assert isinstance(binary, bytes) and source.shape
            with lab.prepare(dispatch, plan.checks) as benchmark:
                ours, host = benchmark.default_us, _host_time_us(host_bench, benchmark)
            truth = profiler.call(None, _Profiler.kernel_us, binary, source.shape)
            print(f"{dispatch.name}: profiler {truth:.1f} us", end="")
            print(f", tuner {ours / truth - 1:+.1%}, host timer {host / truth - 1:+.1%}")


def _host_timer(_: str) -> Timer:
    return HostTimer()


def _host_time_us(bench: Worker[Bench], benchmark: Benchmark) -> float:
    workload, binary = benchmark.sizes[0].workload, benchmark.default.binary
    bench.call(None, Bench.load, workload)
    timing = bench.call(None, Bench.measure, workload.key, binary, USUAL_SAMPLES, math.inf)
    assert isinstance(timing, Timing)
    return timing.time_us


class _Profiler:
    def __init__(self, uri: str) -> None:
        self._config = rt.Config(device=rt.get_device(uri))

    def kernel_us(self, binary: bytes, shape: Shape) -> float:
        from torch.profiler import ProfilerActivity, profile

        module = rt.VmModule.copy_buffer(self._config.vm_instance, binary)
        main = rt.load_vm_module(module, self._config).main
        rng = np.random.default_rng(0)
        arrays = (rng.random(each.sizes, np.float32) - 0.5 for each in shape.arguments.values())
        inputs = [rt.asdevicearray(self._config.device, each.astype(np.float16)) for each in arrays]
        main(*inputs)
        with profile(activities=[ProfilerActivity.CUDA]) as trace:
            main(*inputs)
        times = [event.device_time for event in trace.events() if "dispatch" in event.name]
        assert len(times) == _REPEATS, f"the profiler saw {len(times)} kernels"
        return float(statistics.median(times))
