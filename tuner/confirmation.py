"""Runs a model with and without the spec, and finds any entry that harms its outputs or time."""

import functools
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from candidates.recipes.recipe import Precision
from tuner import host
from tuner.application import Build
from tuner.builds import Builds, first_culprit
from tuner.device.discovery import Device
from tuner.device.model_bench import Agreement, ModelBench
from tuner.device.runner import DeviceRunner
from tuner.difference import Difference
from tuner.dispatch import Model
from tuner.element_types import Input
from tuner.entry import Choice
from tuner.finals import ATTEMPTS, NOISE, is_real_gain
from tuner.invocation import Invocation
from tuner.lab import Checks, Lab
from tuner.model_data import (
    ParameterFile,
    as_argument,
    missing_weights,
    seeded_inputs,
    weight_bytes,
    write_seeded_weights,
)
from tuner.plan import Plan
from tuner.proof import Fault, Faults
from tuner.results import ModelResult
from tuner.worker import Callee, WorkerError, WorkerKilledError, once_more_if_killed

_TIMEOUT_S = 1800
_ROUNDS, _SLOW_ROUNDS, _SLOW_MS = 21, 9, 250
_USABLE_MEMORY = 0.8
# How far outputs may move, relative to their size, by the coarsest type in the model.
_TOLERANCES = {"f8": 0.3, "bf16": 0.1, "f16": 0.02, "tf32": 0.02, "": 0.001}


class _NotRunError(Exception):
    """The baseline cannot be run, so nothing can be said of the spec."""


@dataclass(frozen=True)
class _Finding:
    results: Sequence[ModelResult] = ()
    harm: str = ""  # completes "with its entry, ..."
    is_only_slow: bool = False


class Confirmation:
    def __init__(self, plan: Plan, lab: Lab, builds: Builds, model: Model, checks: Checks) -> None:
        """It starts on the baseline and the weights at once, beside whatever else is compiling."""
        self._plan, self._lab, self._builds = plan, lab, builds
        self._model, self._checks = model, checks
        self._missing = missing_weights(model.weights, plan.parameters)
        self._obstacle = self._find_obstacle()
        self._worker_on = functools.cache(self._open_worker)
        self._loaded: set[Callee[ModelBench]] = set()  # with the baseline
        if not self._obstacle:
            builds.start(model.source, ())
            self._weights = lab.compile_pool.submit(self._write_weights)

    def check(self, entries: tuple[Choice, ...]) -> tuple[Sequence[ModelResult], Faults]:
        """The model must compile with these entries."""
        try:
            if self._obstacle:
                raise _NotRunError(self._obstacle)
            finding = self._examine(entries)
            return finding.results, self._blame(entries, finding) if finding.harm else {}
        except _NotRunError as reason:
            invocations = self._model.invocations
            return [ModelResult(each, note=f"not run: {reason}") for each in invocations], {}

    def _blame(self, entries: Sequence[Choice], finding: _Finding) -> Faults:
        own = tuple(each for each in entries if each.reaches(self._model.source))
        if not own:
            return {}
        culprit = first_culprit(own, lambda kept: bool(self._examine(kept).harm))
        again = self._examine(own[: own.index(culprit) + 1])
        if not again.harm and finding.is_only_slow:
            return {}  # it was noise
        finding = again if again.harm else finding
        return {culprit: Fault(f"with its entry, {finding.harm}", not finding.is_only_slow)}

    def _find_obstacle(self) -> str:
        if any(each.inputs is None for each in self._model.invocations):
            return "it takes an argument that is neither a tensor nor a number"
        needed, device = 2 * sum(map(weight_bytes, self._model.weights)), self._plan.devices[0]
        if needed > _USABLE_MEMORY * (device.memory_bytes or host.memory_bytes()):
            return f"two copies of its weights, {needed / 2**30:.0f} GiB, do not fit {device.uri}"
        return ""

    def _write_weights(self) -> list[ParameterFile]:
        plan, folder = self._plan, Path(tempfile.mkdtemp(dir=self._plan.scratch))
        try:
            seeded = write_seeded_weights(self._missing, self._checks.seed, folder)
        except (OSError, RuntimeError, MemoryError) as error:
            raise _NotRunError(f"its seeded weights cannot be written ({error})") from error
        return [*((each.scope, each.path) for each in plan.parameters), *seeded]

    def _open_worker(self, device: Device) -> Callee[ModelBench]:
        lab, bench = self._lab, functools.partial(ModelBench, device.uri, self._weights.result())
        return lab.resources.enter_context(closing(lab.machines.open_worker(device, bench, {})))

    def _examine(self, entries: tuple[Choice, ...]) -> _Finding:
        def on(runner: DeviceRunner) -> _Finding:
            worker = self._worker_on(runner.device)
            return once_more_if_killed(lambda: self._examine_in(worker, entries))

        try:
            return self._lab.fleet.run(on)
        except WorkerKilledError as error:
            raise _NotRunError(f"{error}, twice") from error

    def _examine_in(self, worker: Callee[ModelBench], entries: tuple[Choice, ...]) -> _Finding:
        source = self._model.source
        building = self._builds.start(source, entries)
        self._load_baseline(worker)
        tuned = building.result()
        if not isinstance(tuned, Build):
            return _Finding(harm=f"{source.name} does not compile ({tuned})")
        try:
            agreements = worker.call(_TIMEOUT_S, ModelBench.load_tuned, tuned.file)
            return self._wrong_outputs(agreements) or self._race_all(worker, agreements)
        except WorkerError as error:
            self._loaded.remove(worker)
            if isinstance(error, WorkerKilledError):
                raise
            return _Finding(harm=f"{source.name} fails ({error})")

    def _load_baseline(self, worker: Callee[ModelBench]) -> None:
        baseline = self._builds.start(self._model.source, ()).result()
        if not isinstance(baseline, Build):
            raise _NotRunError(f"it does not compile without the spec ({baseline})")
        if worker not in self._loaded:
            try:
                calls = [(each.function, self._inputs(each)) for each in self._model.invocations]
                worker.call(_TIMEOUT_S, ModelBench.load_baseline, baseline.file, calls)
            except WorkerKilledError:
                raise
            except (WorkerError, MemoryError) as error:
                raise _NotRunError(f"it fails without the spec ({error}){self._advice}") from error
            self._loaded.add(worker)

    def _wrong_outputs(self, agreements: Sequence[Agreement]) -> _Finding | None:
        tolerance = self._tolerance()
        for invocation, each in zip(self._model.invocations, agreements, strict=True):
            if each.is_telling and (beyond := each.beyond(tolerance)):
                gap = f"gives outputs that differ by {beyond:.2g} of their size"
                return _Finding(harm=f"{self._name(invocation)} {gap}")
        return None

    def _race_all(self, worker: Callee[ModelBench], agreements: Sequence[Agreement]) -> _Finding:
        results, harm = [], ""
        for position, each in enumerate(agreements):
            invocation = self._model.invocations[position]
            default, tuned, is_slower = _race(worker, position, each.baseline_ms)
            error = Difference.worst(each.differences) if each.is_telling else None
            note = self._note(each)
            results.append(
                ModelResult(invocation, default_ms=default, tuned_ms=tuned, error=error, note=note)
            )
            if is_slower:
                harm = (
                    f"{self._name(invocation)} takes {tuned:.3g} ms, and {default:.3g} ms without"
                )
        return _Finding(results, harm, is_only_slow=True)

    @property
    def _advice(self) -> str:
        return "" if self._plan.inputs else "; it may need your own --input"

    def _name(self, invocation: Invocation) -> str:
        return f"{invocation.label} of {self._model.source.name}"

    def _inputs(self, invocation: Invocation) -> Sequence[Input]:
        forms = invocation.inputs or ()
        if self._plan.inputs:
            return list(map(as_argument, self._plan.inputs, forms))
        return seeded_inputs(forms, self._checks.seed)

    def _tolerance(self) -> float:
        if self._checks.exact:
            return 0
        found = [*self._plan.inventory.dispatches, *self._plan.inventory.skipped]
        own = (each for each in found if each.executables_in(self._model.source))
        types = {a.element_type for each in own for case in each.cases for a in case.arguments}
        types |= {"tf32" if self._checks.precision is Precision.tf32 else ""}
        coarsest = next(key for key in _TOLERANCES if any(each.startswith(key) for each in types))
        return _TOLERANCES[coarsest]

    def _note(self, agreement: Agreement) -> str:
        if not agreement.is_telling:
            why = "the default's are not finite, or all alike"
            return f"its outputs were not compared, as {why}{self._advice}"
        seeded = [f"{len(self._missing)} weights"] * bool(self._missing)
        seeded += ["inputs"] * (not self._plan.inputs)
        return f"with seeded {' and '.join(seeded)}" if seeded else ""


def _race(worker: Callee[ModelBench], position: int, about_ms: float) -> tuple[float, float, bool]:
    """A call's milliseconds without the spec and with it, and whether that is surely slower."""
    rounds = _SLOW_ROUNDS if about_ms > _SLOW_MS else _ROUNDS
    default_ms: list[float] = []
    tuned_ms: list[float] = []
    for _ in range(ATTEMPTS):  # again, while it looks slower but noise could explain that
        before, after = worker.call(_TIMEOUT_S, ModelBench.race, position, rounds)
        default_ms, tuned_ms = default_ms + before, tuned_ms + after
        is_slower = is_real_gain(tuned_ms, default_ms)
        if is_slower or median(tuned_ms) < NOISE * median(default_ms):
            break
    return median(default_ms), median(tuned_ms), is_slower
