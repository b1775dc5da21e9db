"""The section that autotunes shapes with Triton, as a second yardstick beside the vendor."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict

from benchmarks.release.figures import Json
from benchmarks.release.inductor import Inductor, environment
from tuner.device.vendor.routines import NoVendor
from tuner.device.vendor.translation import routine_for
from tuner.errors import InputError
from tuner.options import Options
from tuner.program.dispatch import Dispatch
from tuner.system.worker import Worker
from tuner.workspace.plan import make_plan

_TIMEOUT_S = 120


def measure_triton(inputs: Sequence[str], uri: str) -> Json:
    with make_plan(inputs, Options(device=(uri,)), to_measure=True) as plan:
        dispatches = plan.inventory.dispatches
    shapes = {dispatch.name: _autotune(dispatch, uri) for dispatch in dispatches}
    return {"tuning_s": sum(found["tuning_s"] for found in shapes.values()), "shapes": shapes}


def _autotune(dispatch: Dispatch, uri: str) -> Json:
    """In a process of its own, so that no shape finds a cache filled or the timer tracing."""
    print(f"Triton: {dispatch.name}", flush=True)
    if isinstance(routine := routine_for(dispatch.problem), NoVendor):
        raise InputError(f"{dispatch.name}: {routine.reason}")
    with (
        # Inductor's compile workers may outlive their parent for a moment, and still write.
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches,
        closing(Worker(Inductor, environment(caches))) as worker,
    ):
        return asdict(worker.call(_TIMEOUT_S, Inductor.tune_and_time, routine, uri))
