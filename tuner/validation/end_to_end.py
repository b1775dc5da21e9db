"""Runs a model with and without the spec, and finds any entry that harms its outputs or time."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from candidates.allowed import Precision
from tuner.compiler.applied_configs import Build
from tuner.device.model_bench import ModelBench, ModelCall
from tuner.inputs.model_data import weight_bytes
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.runner import Runner
from tuner.program.dispatch import Model
from tuner.program.invocation import Invocation, OutputForm
from tuner.results.run import ModelResult
from tuner.stats.difference import Difference
from tuner.stats.gain import ATTEMPTS, NOISE, Gain, is_real_gain
from tuner.system import host
from tuner.system.out_of_memory import is_out_of_memory
from tuner.system.worker import WorkerError, WorkerKilledError, once_more_if_killed
from tuner.validation.builds import Builds, Kept, first_culprit
from tuner.validation.model_inputs import TIMEOUT_S, ModelInputs, ModelWorker, NotRunError
from tuner.validation.proof import Fault, Faults
from tuner.workspace.plan import Plan

_ROUNDS, _SLOW_ROUNDS, _SLOW_MS = 21, 9, 250
_USABLE_MEMORY = 0.8
_LOADS_ONCE_WRONG = 4  # a race condition in a kernel shows only at times
# How far outputs may move, relative to their size, by the coarsest type that the model rounds to.
_TOLERANCES = {"f8": 0.3, "bf16": 0.1, "i8": 0.05, "f16": 0.02, "tf32": 0.02, "": 0.001}


@dataclass(frozen=True)
class _Finding:
    results: Sequence[ModelResult] = ()
    harm: str = ""  # completes "with its entry, ..."
    is_timed: bool = False  # whether it took timing to show the harm
    is_only_slow: bool = False


class EndToEnd:
    def __init__(self, plan: Plan, runner: Runner, builds: Builds, model: Model) -> None:
        """It starts on the baseline and the weights at once, beside whatever else is compiling."""
        self._model, self._plan, self._runner, self._builds = model, plan, runner, builds
        self._loads = 1  # of a build, for each data set
        self._workers = ExitStack()
        self._worker_beside = functools.cache(self._open_worker)
        self._obstacle = self._lack_of_memory(1, "its weights")
        if any(invocation.inputs is None for invocation in model.invocations):
            self._obstacle = "it takes an argument that is neither a tensor nor a number"
        if not self._obstacle:
            builds.start(model.source, ())
            self._inputs = ModelInputs(plan, model, builds.builder.pool)

    def close(self) -> None:
        self._workers.close()

    def check(self, kept: Kept) -> tuple[Sequence[ModelResult], Faults]:
        """The model must compile with these entries."""
        try:
            finding = self._examine(kept, timed=True)
            own = tuple(choice for choice in kept if choice.reaches(self._model.source))
            return finding.results, self._blame(own, finding) if finding.harm else {}
        except NotRunError as reason:
            return without_result([self._model], f"not run: {reason}"), {}

    def _blame(self, suspects: Kept, first: _Finding) -> Faults:
        def recurrence(kept: Kept) -> _Finding | None:
            try:
                again = self._examine(kept, first.is_timed)
            except NotRunError:  # which must not make the harm that was seen count for nothing
                return None
            return again if again.harm and (first.is_only_slow or not again.is_only_slow) else None

        if not first.is_only_slow:
            self._loads = _LOADS_ONCE_WRONG
        if control := recurrence(()) if suspects else first:
            if first.is_only_slow:
                return {}
            raise NotRunError(f"even without the spec, when it is loaded again, {control.harm}")
        culprit = first_culprit(suspects, lambda kept: bool(recurrence(kept)))
        if again := recurrence(suspects[: suspects.index(culprit) + 1]):
            return {culprit: Fault(f"with its entry, {again.harm}", not again.is_only_slow)}
        if first.is_only_slow:
            return {}  # it was noise
        unknown = f"in one run with the spec, {first.harm}, and any entry may be the cause"
        return dict.fromkeys(suspects, Fault(unknown))

    def _examine(self, kept: Kept, timed: bool) -> _Finding:
        """Raises `NotRunError` where no entry can be at fault."""
        if self._obstacle:
            raise NotRunError(self._obstacle)
        self._builds.start(self._model.source, kept)

        def on(lent: DeviceWorker) -> _Finding:
            worker = self._worker_beside(lent)
            return once_more_if_killed(lambda: self._examine_in(worker, kept, timed))

        try:
            return self._runner.run(on)
        except WorkerKilledError as error:
            raise NotRunError(f"{error}, twice") from error

    def _lack_of_memory(self, copies: int, what: str) -> str:
        needed, device = copies * sum(map(weight_bytes, self._model.weights)), self._plan.devices[0]
        if needed > _USABLE_MEMORY * (device.memory_bytes or host.memory_bytes()):
            return f"{what}, {needed / 2**30:.0f} GiB, do not fit {device.uri}"
        return ""

    def _open_worker(self, lent: DeviceWorker) -> ModelWorker:
        baseline = self._builds.start(self._model.source, ()).result()
        if not isinstance(baseline, Build):
            raise NotRunError(f"it does not compile without the spec ({baseline})")
        bench = functools.partial(ModelBench, lent.device.uri, baseline.file, self._tolerance())
        worker = lent.open_beside(bench)
        self._workers.callback(worker.close)
        return worker

    def _examine_in(self, worker: ModelWorker, kept: Kept, timed: bool) -> _Finding:
        source, is_timing = self._model.source, False
        about_ms = [run.milliseconds for run in self._inputs.record(worker)]
        tuned = self._builds.start(source, kept).result()
        if not isinstance(tuned, Build):
            return _Finding(harm=f"{source.name} does not compile ({tuned})")
        try:
            finding = self._compare(worker, tuned.file)
            is_timing = timed and not finding.harm
            return self._time(worker, finding.results, about_ms) if is_timing else finding
        except WorkerKilledError:
            raise
        except WorkerError as error:
            if is_out_of_memory(str(error)):
                raise NotRunError(f"the device ran out of memory ({error})") from error
            return _Finding(harm=f"{source.name} fails ({error})", is_timed=is_timing)

    def _compare(self, worker: ModelWorker, build: Path) -> _Finding:
        invocations = self._model.invocations
        differences: list[list[Difference]] = [[] for _ in invocations]
        for data in [*reversed(self._inputs.data_sets)] * self._loads:  # the first stays loaded
            calls = worker.call(TIMEOUT_S, ModelBench.compare, build, data)
            for invocation, outputs, found in zip(invocations, calls, differences, strict=True):
                for form, output in zip(invocation.outputs, outputs, strict=True):
                    if output.difference and output.is_wrong:
                        return _Finding(harm=_differs(invocation, form, output.difference))
                    if output.difference and form.is_computed:
                        found.append(output.difference)
        errors = (Difference.worst(found) if found else None for found in differences)
        rows = zip(invocations, errors, self._inputs.notes, strict=True)
        return _Finding([ModelResult(call, error=error, note=note) for call, error, note in rows])

    def _time(
        self, worker: ModelWorker, compared: Sequence[ModelResult], about_ms: Sequence[float]
    ) -> _Finding:
        data, results, harm = self._inputs.data_sets[0], [], ""
        try:
            if not (obstacle := self._lack_of_memory(2, "two copies of its weights")):
                worker.call(TIMEOUT_S, ModelBench.add_baseline, data)
        except WorkerError as error:  # which is no entry's fault
            obstacle = f"a second copy of it does not run beside the first ({error})"
        if obstacle:
            return _Finding([_noting(result, f"not timed: {obstacle}") for result in compared])
        for result, call, milliseconds in zip(compared, data.calls, about_ms, strict=True):
            default, tuned, is_slower = _race(worker, call, milliseconds)
            results.append(replace(result, default_ms=default, tuned_ms=tuned))
            if is_slower:
                name = f"{result.invocation.label} of {self._model.source.name}"
                harm = f"{name} takes {tuned:.3g} ms, and {default:.3g} ms without"
        return _Finding(results, harm, is_timed=True, is_only_slow=True)

    def _tolerance(self) -> float:
        checks, inventory = self._plan.checks, self._plan.inventory
        if checks.exact:
            return 0
        types = {
            argument.element_type
            for found in inventory.everything
            if found.executables_in(self._model.source)
            for case in found.cases
            for argument in case.arguments
            # Quantized weights round nothing, and quantized activations do.
            if argument.is_output or argument.element_type != "i8"
        }
        types.add("tf32" if checks.precision is Precision.tf32 else "")
        return next(
            _TOLERANCES[key] for key in _TOLERANCES for name in types if name.startswith(key)
        )


def without_result(models: Sequence[Model], note: str) -> list[ModelResult]:
    return [ModelResult(call, note=note) for model in models for call in model.invocations]


def _differs(call: Invocation, form: OutputForm, difference: Difference) -> str:
    gap = f"by {difference.relative:.2g} of their size"
    if form.is_integral:
        gap = f"by up to {difference.largest:g}, though they are computed in integers"
    return f"{call.label} of {call.source.name} gives outputs that differ {gap} ({form.label})"


def _noting(result: ModelResult, note: str) -> ModelResult:
    return replace(result, note="; ".join(filter(None, (result.note, note))))


def _race(worker: ModelWorker, call: ModelCall, about_ms: float) -> tuple[float, float, bool]:
    """A call's milliseconds without the spec and with it, and whether that is surely slower."""
    rounds = _SLOW_ROUNDS if about_ms > _SLOW_MS else _ROUNDS
    default_ms: list[float] = []
    tuned_ms: list[float] = []
    for _ in range(ATTEMPTS):  # again, while it looks slower but noise could explain that
        before, after = worker.call(TIMEOUT_S, ModelBench.race, call, rounds)
        default_ms, tuned_ms = default_ms + before, tuned_ms + after
        gain, is_slower = Gain.between(default_ms, tuned_ms), is_real_gain(tuned_ms, default_ms)
        if is_slower or NOISE * gain.speedup > 1:
            break
    return gain.default_us, gain.tuned_us, is_slower  # a gain keeps the unit that it is given
