"""Fills stores with made-up results, for the dashboard's tests."""

import itertools
from dataclasses import replace

from tuner.failures import Cause
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Score, Trial
from tuner.store import Conditions
from tuner.store.runs import LoggedRun, Measurement, content_key

GPU = Conditions("", "sm_80", (), "A GPU", "cupti", "3.14.0")


class Results:
    """Its runs are dated a day apart, and after all trials."""

    def __init__(self, store):
        self.store = store
        self._days = itertools.count(1)

    def dispatch(self, name, fingerprint=None, default_us=100.0, **conditions):
        """A measurement of it as the default. `timed` gives it other figures."""
        under = replace(GPU, **{"ir": name} | conditions)
        fingerprint = name if fingerprint is None else fingerprint
        dispatch_id = self.store.register(name, under, fingerprint)
        work = {"flops": 1e9, "traffic_bytes": 1e7, "peak_tflops": 900.0, "peak_gb_per_s": 3e3}
        return Measurement(dispatch_id, name, default_us, kind="gemm", **work)

    def search(self, dispatch, times_us, knob="tile", values=(16, 32), detail="too large"):
        """The knob takes its values in turn. A time of None is a failure."""
        trials = (
            Trial({knob: value}, f"config {place}", Outcome.MEASURED, time_us)
            if time_us
            else Trial({knob: value}, f"config {place}", Cause.COMPILE_ERROR, detail=detail)
            for place, (time_us, value) in enumerate(zip(times_us, itertools.cycle(values)))
        )
        return [self.store.save(dispatch.dispatch_id, trial) for trial in trials]

    def win(self, dispatch, trial):
        self.store.save_win(
            dispatch.dispatch_id, trial, Score(Timings(100, trial.time_us), "digest")
        )

    def run(
        self, *measurements, command="tune", inputs=("model.mlir",), models=(), at=None, holding=()
    ):
        """`holding` names all that the inputs have."""
        at = at or f"2100-01-{next(self._days):02} 00:00:00"
        contents = frozenset(map(content_key, holding))
        self.store.runs.add(LoggedRun(command, inputs, measurements, models, at, contents))


def timed(dispatch, tuned_us, **figures):
    return replace(dispatch, tuned_us=tuned_us, **figures)
