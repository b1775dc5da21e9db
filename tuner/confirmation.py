"""Runs a model with and without the spec, and finds any entry that harms its outputs or time."""

import functools
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from candidates.recipes.recipe import Precision
from tuner import host
from tuner.application import Build
from tuner.builds import Builds, first_culprit
from tuner.device.model_bench import Agreement, ModelBench
from tuner.device.ptx_cache import cache_environment
from tuner.dispatch import Model
from tuner.entry import Entry
from tuner.finals import ATTEMPTS, NOISE, is_real_gain
from tuner.inputs.tensors import Input
from tuner.invocation import Invocation
from tuner.lab import Checks, Lab
from tuner.model_data import (
    missing_weights,
    seeded_inputs,
    weight_bytes,
    write_seeded_weights,
)
from tuner.plan import Plan
from tuner.proof import Fault, Faults
from tuner.results import ModelResult
from tuner.worker import Worker, WorkerError

_TIMEOUT_S = 1800
_ROUNDS, _SLOW_ROUNDS, _SLOW_MS = 21, 9, 250
_USABLE_MEMORY = 0.8
_NOISE_ROOM = 4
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
        self._plan, self._builds, self._model, self._checks = plan, builds, model, checks
        self._obstacle = self._find_obstacle()
        self._is_loaded = False
        if not self._obstacle:
            builds.start(model.source, ())
            self._worker = lab.compile_pool.submit(self._start_worker, lab)

    def check(self, entries: tuple[Entry, ...]) -> tuple[Sequence[ModelResult], Faults]:
        """The model must compile with these entries."""
        try:
            if self._obstacle:
                raise _NotRunError(self._obstacle)
            finding = self._examine(entries)
            if not finding.harm:
                return finding.results, {}
            culprit = first_culprit(entries, lambda kept: bool(self._examine(kept).harm))
        except _NotRunError as reason:
            return [
                ModelResult(each, note=f"not run: {reason}") for each in self._model.invocations
            ], {}
        return (), {culprit: Fault(f"with its entry, {finding.harm}", not finding.is_only_slow)}

    def _find_obstacle(self) -> str:
        if any(each.inputs is None for each in self._model.invocations):
            return "it takes an argument that is neither a tensor nor a number"
        needed, device = 2 * sum(map(weight_bytes, self._model.weights)), self._plan.devices[0]
        if needed > _USABLE_MEMORY * (device.memory_bytes or host.memory_bytes()):
            return f"two copies of its weights, {needed / 2**30:.0f} GiB, do not fit {device.uri}"
        return ""

    def _start_worker(self, lab: Lab) -> Worker[ModelBench]:
        plan, folder = self._plan, Path(tempfile.mkdtemp(dir=self._plan.scratch))
        missing = missing_weights(self._model.weights, plan.parameters)
        files = [*plan.parameters, *write_seeded_weights(missing, self._checks.seed, folder)]
        self._seeded_weights = len(missing)
        bench = functools.partial(ModelBench, plan.devices[0].uri, files)
        return lab.resources.enter_context(closing(Worker(bench, cache_environment(plan.scratch))))

    def _examine(self, entries: tuple[Entry, ...]) -> _Finding:
        source, worker = self._model.source, self._worker.result()
        tuned = self._builds.start(source, entries).result()
        self._load_baseline(worker)
        if not isinstance(tuned, Build):
            return _Finding(harm=f"{source.name} does not compile ({tuned})")
        results = []
        try:
            worker.call(_TIMEOUT_S, ModelBench.load, tuned.file, False)
            for invocation in self._model.invocations:
                result, harm = self._run(worker, invocation)
                if harm:
                    is_timed = result.tuned_ms is not None
                    return _Finding((), f"{invocation.label} of {source.name} {harm}", is_timed)
                results.append(result)
        except WorkerError as error:
            self._is_loaded = False
            return _Finding(harm=f"{source.name} fails ({error})")
        return _Finding(results)

    def _load_baseline(self, worker: Worker[ModelBench]) -> None:
        baseline = self._builds.start(self._model.source, ()).result()
        if not isinstance(baseline, Build):
            raise _NotRunError(f"it does not compile without the spec ({baseline})")
        if not self._is_loaded:
            try:
                worker.call(_TIMEOUT_S, ModelBench.load, baseline.file, True)
                for each in self._model.invocations:
                    worker.call(_TIMEOUT_S, ModelBench.try_out, each.function, self._inputs(each))
            except WorkerError as error:
                advice = "" if self._plan.inputs else "; it may need your own --input"
                raise _NotRunError(f"it fails without the spec ({error}){advice}") from error
            self._is_loaded = True

    def _run(self, worker: Worker[ModelBench], invocation: Invocation) -> tuple[ModelResult, str]:
        call = invocation.function, self._inputs(invocation)
        agreement = worker.call(_TIMEOUT_S, ModelBench.compare, *call)
        result = ModelResult(invocation, error=agreement.difference, note=self._note(agreement))
        if agreement.is_telling and agreement.difference.relative > self._allowed(agreement):
            return (
                result,
                f"gives outputs that differ by {agreement.difference.relative:.2g} of their size",
            )
        rounds = _SLOW_ROUNDS if agreement.baseline_ms > _SLOW_MS else _ROUNDS
        default_ms: list[float] = []
        tuned_ms: list[float] = []
        for _ in range(ATTEMPTS):  # again, while it looks slower but noise could explain that
            before, after = worker.call(_TIMEOUT_S, ModelBench.race, *call, rounds)
            default_ms, tuned_ms = default_ms + before, tuned_ms + after
            default, tuned = median(default_ms), median(tuned_ms)
            result = replace(result, default_ms=default, tuned_ms=tuned)
            if is_real_gain(tuned_ms, default_ms):
                return result, f"takes {tuned:.3g} ms, and {default:.3g} ms without"
            if tuned < NOISE * default:
                break
        return result, ""

    def _inputs(self, invocation: Invocation) -> Sequence[Input]:
        return self._plan.inputs or seeded_inputs(invocation.inputs or (), self._checks.seed)

    def _allowed(self, agreement: Agreement) -> float:
        noise = _NOISE_ROOM * agreement.noise.relative
        if self._checks.exact:
            return noise
        found = [*self._plan.inventory.dispatches, *self._plan.inventory.skipped]
        own = (each for each in found if any(s.source == self._model.source for s in each.sites))
        types = {a.element_type for each in own for case in each.cases for a in case.arguments}
        types |= {"tf32" if self._checks.precision is Precision.tf32 else ""}
        coarsest = next(key for key in _TOLERANCES if any(each.startswith(key) for each in types))
        return max(noise, _TOLERANCES[coarsest])

    def _note(self, agreement: Agreement) -> str:
        if not agreement.is_telling:
            return "its outputs were not compared, as the default's are not finite, or all alike"
        seeded = [f"{self._seeded_weights} weights"] * bool(self._seeded_weights)
        seeded += ["inputs"] * (not self._plan.inputs)
        return f"with seeded {' and '.join(seeded)}" if seeded else ""
