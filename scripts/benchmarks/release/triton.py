"""The section that autotunes shapes with Triton, as a second yardstick beside the vendor."""

import tempfile
from collections.abc import Sequence
from contextlib import closing

from benchmarks.release.figures import Json
from benchmarks.release.inductor import Inductor, environment
from tuner.device.vendor.routines import NoVendor
from tuner.device.vendor.translation import routine_for
from tuner.errors import InputError
from tuner.options import Options
from tuner.system.worker import Worker
from tuner.workspace.plan import make_plan

_TIMEOUT_S = 120  # for each step


def measure_triton(inputs: Sequence[str], uri: str) -> Json:
    """In one new process with empty caches. All are tuned before the timer starts its tracing."""
    with make_plan(inputs, Options(device=(uri,)), to_measure=True) as plan:
        problems = {dispatch.name: dispatch.problem for dispatch in plan.inventory.dispatches}
    with (
        # Inductor's compile workers may outlive their parent for a moment, and still write.
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches,
        closing(Worker(Inductor, environment(caches))) as worker,
    ):
        seconds = {}
        for shape, problem in problems.items():
            if isinstance(routine := routine_for(problem), NoVendor):
                raise InputError(f"{shape}: {routine.reason}")
            seconds[shape] = worker.call(_TIMEOUT_S, Inductor.autotune, routine, uri)
            print(f"Triton tuned {shape} in {seconds[shape]:.1f} s", flush=True)
        timer, times_us = worker.call(_TIMEOUT_S, Inductor.time_all, uri)
    return {
        "timer": timer,
        "tuning_s": sum(seconds.values()),
        "shapes": {
            shape: {"triton_us": time_us, "tuning_s": seconds[shape]}
            for shape, time_us in zip(seconds, times_us, strict=True)
        },
    }
