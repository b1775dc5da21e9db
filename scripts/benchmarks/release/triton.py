"""The section that autotunes shapes with Triton, as a second yardstick beside the vendor."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict

from benchmarks.release.figures import Json
from benchmarks.release.inductor import Inductor, environment
from tuner.device.vendor.routines import NoVendor, Routine
from tuner.device.vendor.translation import routine_for
from tuner.errors import InputError
from tuner.options import Options
from tuner.program.dispatch import Dispatch
from tuner.system.worker import Worker
from tuner.workspace.plan import make_plan

_TIMEOUT_S = 120


def measure_triton(inputs: Sequence[str], uri: str) -> Json:
    """Each shape has a process of its own, so that none finds a cache filled or the timer tracing.

    Starting one takes longer than tuning. So all start together, and then tune one at a time.
    """
    with make_plan(inputs, Options(device=(uri,)), to_measure=True) as plan:
        routines = {dispatch.name: _routine(dispatch) for dispatch in plan.inventory.dispatches}
    shapes = {}
    with ThreadPoolExecutor(len(routines)) as pool, ExitStack() as stack:
        workers = [stack.enter_context(_open_worker()) for _ in routines]
        list(pool.map(lambda worker: worker.call(_TIMEOUT_S, Inductor.start_up, uri), workers))
        for (name, routine), worker in zip(routines.items(), workers, strict=True):
            print(f"Triton: {name}", flush=True)
            shapes[name] = asdict(worker.call(_TIMEOUT_S, Inductor.tune_and_time, routine, uri))
    return {"tuning_s": sum(shape["tuning_s"] for shape in shapes.values()), "shapes": shapes}


def _routine(dispatch: Dispatch) -> Routine:
    if isinstance(routine := routine_for(dispatch.problem), NoVendor):
        raise InputError(f"{dispatch.name}: {routine.reason}")
    return routine


@contextmanager
def _open_worker() -> Iterator[Worker[Inductor]]:
    with (
        # Inductor's compile workers may outlive their parent for a moment, and still write.
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches,
        closing(Worker(Inductor, environment(caches))) as worker,
    ):
        yield worker
