"""Files what a run measured in the store's log, from which `report` draws its page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class RunLog:
    store: Store
    plan: Plan
    timer: str

    def id_of(self, dispatch: Found) -> int:
        conditions = self.plan.conditions(dispatch, self.timer)
        return self.store.register(dispatch.name, conditions, fingerprint(dispatch))

    def add(
        self, command: str, times: Mapping[Found, Timings], models: Sequence[ModelResult] = ()
    ) -> None:
        if self.plan.start_spec is not None:  # the log's defaults are IREE's
            return
        model_times = tuple(
            ModelTime(each.name, each.default_ms, each.tuned_ms)
            for each in models
            if each.default_ms and each.tuned_ms
        )
        if measurements := tuple(map(self._measurement, times, times.values())):
            parts = command, self.plan.names, measurements, model_times
            self.store.runs.add(LoggedRun(*parts, contents=self._contents()))

    def _contents(self) -> frozenset[str]:
        """Shapes that were left without a compile have no IR to be known by."""
        inventory = self.plan.inventory
        found = () if self.plan.deferred else (*inventory.tunable, *inventory.skipped)
        return frozenset(content_key(each.ir) for each in found if each.ir)

    def _measurement(self, dispatch: Found, times: Timings) -> Measurement:
        limits = peaks(dispatch.cases[0], self.plan.target)
        return Measurement(
            self.id_of(dispatch),
            dispatch.name,
            times.default_us,
            times.tuned_us,
            times.vendor_us,
            dispatch.calls,
            dispatch.kind,
            dispatch.flops,
            dispatch.typical(lambda case: case.traffic_bytes),
            limits.tflops,
            limits.gb_per_s,
        )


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
            RunLog(store, plan.for_one_device(), timer).add(command, times)
    except TunerError as error:
        progress.stage(f"These times were not stored. {error}")
