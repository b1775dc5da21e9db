"""Files what a run measured in the store's log, from which `report` draws its page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tuner.errors import TunerError
from tuner.program.dispatch import Found
from tuner.program.fingerprint import fingerprint
from tuner.program.roofline import peaks
from tuner.results.progress import Progress
from tuner.results.run import ModelResult
from tuner.results.timings import Timings
from tuner.store import Store
from tuner.store.runs import LoggedRun, Measurement, ModelTime, content_key
from tuner.workspace.plan import Plan


def register(store: Store, plan: Plan, timer: str, dispatch: Found) -> int:
    """Its id in the store."""
    return store.register(dispatch.name, plan.conditions(dispatch, timer), fingerprint(dispatch))


def log_times(
    store: Store,
    plan: Plan,
    timer: str,
    command: str,
    times: Mapping[Found, Timings],
    models: Sequence[ModelResult] = (),
) -> None:
    if plan.start_spec is not None or not times:  # the log's defaults are IREE's
        return

    def measurement(dispatch: Found, timings: Timings) -> Measurement:
        limits = peaks(dispatch.cases[0], plan.target)
        return Measurement(
            register(store, plan, timer, dispatch),
            dispatch.name,
            timings.default_us,
            timings.tuned_us,
            timings.vendor_us,
            dispatch.calls,
            dispatch.kind,
            dispatch.flops,
            dispatch.typical(lambda case: case.traffic_bytes),
            limits.tflops,
            limits.gb_per_s,
        )

    measurements = tuple(map(measurement, times, times.values()))
    model_times = tuple(
        ModelTime(model.name, model.default_ms, model.tuned_ms)
        for model in models
        if model.default_ms and model.tuned_ms
    )
    # Shapes that were left without a compile have no IR to be known by.
    known = () if plan.deferred else (*plan.inventory.tunable, *plan.inventory.skipped)
    contents = frozenset(content_key(found.ir) for found in known if found.ir)
    store.runs.add(LoggedRun(command, plan.names, measurements, model_times, contents=contents))


def log_if_possible(
    db: Path,
    plan: Plan,
    timer: str,
    command: str,
    times: Mapping[Found, Timings],
    progress: Progress,
) -> None:
    """For a command whose own result must not depend on the store."""
    try:
        with Store(db) as store:
            log_times(store, plan.for_one_device(), timer, command, times)
    except TunerError as error:
        progress.stage(f"These times were not stored. {error}")
