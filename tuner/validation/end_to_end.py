"""Runs a model with and without the spec, and finds any entry that harms its outputs or time."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from candidates.allowed import Precision
from tuner.compiler.applied_configs import Build
from tuner.device.discovery import Device
from tuner.device.model_bench import ModelBench, ModelCall
from tuner.inputs.model_data import weight_bytes
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Model
from tuner.program.invocation import Invocation, OutputForm
from tuner.results.entry import Choice
from tuner.results.run import ModelResult
from tuner.stats.difference import Difference
from tuner.stats.gain import Gain
from tuner.system import host
from tuner.system.out_of_memory import is_out_of_memory
from tuner.system.worker import Callee, WorkerError, WorkerKilledError, once_more_if_killed
from tuner.tuning.finals import ATTEMPTS, NOISE, is_real_gain
from tuner.validation.builds import Builds, Kept, first_culprit
from tuner.validation.model_inputs import TIMEOUT_S, Chosen, Draws, NotRunError
from tuner.validation.proof import Fault, Faults
from tuner.workspace.plan import Plan

_ROUNDS, _SLOW_ROUNDS, _SLOW_MS = 21, 9, 250
_USABLE_MEMORY = 0.8
_WARY_STARTS = 4  # of each build, once one has been wrong: a race in a kernel shows only at times
# How far outputs may move, relative to their size, by the coarsest type that the model rounds to.
_TOLERANCES = {"f8": 0.3, "bf16": 0.1, "i8": 0.05, "f16": 0.02, "tf32": 0.02, "": 0.001}


class _Stage(Enum):
    OUTPUTS = auto()
    RACE = auto()


@dataclass(frozen=True)
class _Finding:
    results: Sequence[ModelResult] = ()
    harm: str = ""  # completes "with its entry, ..."
    stage: _Stage = _Stage.OUTPUTS  # that showed the harm
    is_only_slow: bool = False

    def recurs_in(self, other: "_Finding") -> bool:
        return bool(other.harm) and (self.is_only_slow or not other.is_only_slow)


class EndToEnd:
    def __init__(self, plan: Plan, measurer: Measurer, builds: Builds, model: Model) -> None:
        """It starts on the baseline and the weights at once, beside whatever else is compiling."""
        self._plan, self._measurer, self._builds = plan, measurer, builds
        self._model = model
        self._obstacle = self._find_obstacle()
        self._workers = measurer.resources.enter_context(ExitStack())
        self._worker_on = functools.cache(self._open_worker)
        self._chosen: Chosen | None = None
        self._starts = 1
        if not self._obstacle:
            builds.start(model.source, ())
            self._draws = Draws(plan, model, plan.checks.seed, measurer.builder.pool)

    def close(self) -> None:
        """Frees the device's memory before the measurer closes."""
        self._workers.close()

    def check(self, entries: Kept) -> tuple[Sequence[ModelResult], Faults]:
        """The model must compile with these entries."""
        try:
            if self._obstacle:
                raise NotRunError(self._obstacle)
            finding = self._examine(entries, _Stage.RACE)
            return finding.results, self._blame(entries, finding) if finding.harm else {}
        except NotRunError as reason:
            return without_result([self._model], f"not run: {reason}"), {}

    def _blame(self, entries: Sequence[Choice], finding: _Finding) -> Faults:
        if not finding.is_only_slow:
            self._starts = _WARY_STARTS
        own = tuple(each for each in entries if each.reaches(self._model.source))

        def examine(kept: Kept) -> _Finding:
            try:
                return self._examine(kept, finding.stage)
            except NotRunError:  # which must not make a harm that was seen count for nothing
                return _Finding()

        control = examine(()) if own else finding
        if finding.recurs_in(control):
            if finding.is_only_slow:
                return {}
            raise NotRunError(f"even without the spec, when it is loaded again, {control.harm}")
        culprit = first_culprit(own, lambda kept: finding.recurs_in(examine(kept)))
        again = examine(own[: own.index(culprit) + 1])
        if finding.recurs_in(again):
            return {culprit: Fault(f"with its entry, {again.harm}", not again.is_only_slow)}
        if finding.is_only_slow:
            return {}  # it was noise
        unknown = f"in one run with the spec, {finding.harm}, and any entry may be the cause"
        return dict.fromkeys(own, Fault(unknown))

    def _find_obstacle(self) -> str:
        if any(each.inputs is None for each in self._model.invocations):
            return "it takes an argument that is neither a tensor nor a number"
        return self._lack_of_room(1, "its weights")

    def _lack_of_room(self, copies: int, what: str) -> str:
        needed, device = copies * sum(map(weight_bytes, self._model.weights)), self._plan.devices[0]
        if needed > _USABLE_MEMORY * (device.memory_bytes or host.memory_bytes()):
            return f"{what}, {needed / 2**30:.0f} GiB, do not fit {device.uri}"
        return ""

    def _open_worker(self, device: Device) -> Callee[ModelBench]:
        baseline = self._builds.start(self._model.source, ()).result()
        if not isinstance(baseline, Build):
            raise NotRunError(f"it does not compile without the spec ({baseline})")
        bench = functools.partial(ModelBench, device.uri, baseline.file, self._tolerance())
        return self._workers.enter_context(
            closing(self._plan.machines.open_worker(device, bench, {}))
        )

    def _examine(self, entries: Kept, until: _Stage) -> _Finding:
        self._builds.start(self._model.source, entries)

        def on(lent: DeviceWorker) -> _Finding:
            worker = self._worker_on(lent.device)
            return once_more_if_killed(lambda: self._examine_in(worker, entries, until))

        try:
            return self._measurer.runner.run(on)
        except WorkerKilledError as error:
            raise NotRunError(f"{error}, twice") from error

    def _examine_in(self, worker: Callee[ModelBench], entries: Kept, until: _Stage) -> _Finding:
        source, stage = self._model.source, _Stage.OUTPUTS
        self._chosen = chosen = self._chosen or self._draws.choose(worker)
        timed, *_ = (self._draws.record(worker, each) for each in chosen.draws)
        tuned = self._builds.start(source, entries).result()
        if not isinstance(tuned, Build):
            return _Finding(harm=f"{source.name} does not compile ({tuned})")
        try:
            finding = self._compare(worker, tuned.file, chosen)
            if finding.harm or until is stage:
                return finding
            stage, about_ms = _Stage.RACE, [each.milliseconds for each in timed]
            return self._race_all(worker, finding.results, chosen, about_ms)
        except WorkerKilledError:
            raise
        except WorkerError as error:
            if is_out_of_memory(str(error)):
                raise NotRunError(f"the device ran out of memory ({error})") from error
            return _Finding(harm=f"{source.name} fails ({error})", stage=stage)

    def _compare(self, worker: Callee[ModelBench], build: Path, chosen: Chosen) -> _Finding:
        invocations = self._model.invocations
        differences: list[list[Difference]] = [[] for _ in invocations]
        for draw in [*reversed(chosen.draws)] * self._starts:  # the one to time stays loaded
            calls = worker.call(TIMEOUT_S, ModelBench.compare, build, draw)
            for invocation, outputs, found in zip(invocations, calls, differences, strict=True):
                for form, each in zip(invocation.outputs, outputs, strict=True):
                    if each.difference and each.is_wrong:
                        return _Finding(harm=self._wrong(invocation, form, each.difference))
                    found += [each.difference] if each.difference and form.is_computed else []
        errors = (Difference.worst(each) if each else None for each in differences)
        results = zip(invocations, errors, chosen.notes, strict=True)
        return _Finding(
            [ModelResult(each, error=error, note=note) for each, error, note in results]
        )

    def _wrong(self, invocation: Invocation, form: OutputForm, difference: Difference) -> str:
        gap = f"by {difference.relative:.2g} of their size"
        if form.is_integral:
            gap = f"by up to {difference.largest:g}, though they are computed in integers"
        return f"{self._name(invocation)} gives outputs that differ {gap} ({form.label})"

    def _race_all(
        self,
        worker: Callee[ModelBench],
        compared: Sequence[ModelResult],
        chosen: Chosen,
        about_ms: Sequence[float],
    ) -> _Finding:
        draw, results, harm = chosen.draws[0], [], ""
        if obstacle := self._lack_of_room(2, "two copies of its weights") or _pair(worker, chosen):
            notes = (filter(None, (each.note, f"not timed: {obstacle}")) for each in compared)
            pairs = zip(compared, notes, strict=True)
            return _Finding([replace(each, note="; ".join(note)) for each, note in pairs])
        for result, call, milliseconds in zip(compared, draw.calls, about_ms, strict=True):
            default, tuned, is_slower = _race(worker, call, milliseconds)
            results.append(replace(result, default_ms=default, tuned_ms=tuned))
            if is_slower:
                name = self._name(result.invocation)
                harm = f"{name} takes {tuned:.3g} ms, and {default:.3g} ms without"
        return _Finding(results, harm, _Stage.RACE, is_only_slow=True)

    def _name(self, invocation: Invocation) -> str:
        return f"{invocation.label} of {self._model.source.name}"

    def _tolerance(self) -> float:
        if self._plan.checks.exact:
            return 0
        found = [*self._plan.inventory.dispatches, *self._plan.inventory.skipped]
        own = (each for each in found if each.executables_in(self._model.source))
        arguments = [one for each in own for case in each.cases for one in case.arguments]
        # Quantized weights round nothing, and quantized activations do.
        types = {e.element_type for e in arguments if e.is_output or e.element_type != "i8"}
        types |= {"tf32" if self._plan.checks.precision is Precision.tf32 else ""}
        coarsest = next(key for key in _TOLERANCES if any(each.startswith(key) for each in types))
        return _TOLERANCES[coarsest]


def without_result(models: Sequence[Model], note: str) -> list[ModelResult]:
    return [ModelResult(call, note=note) for model in models for call in model.invocations]


def _pair(worker: Callee[ModelBench], chosen: Chosen) -> str:
    """Readies a race, or says why there is none. That is no entry's fault."""
    try:
        worker.call(TIMEOUT_S, ModelBench.add_baseline, chosen.draws[0])
    except WorkerError as error:
        return f"a second copy of it does not run beside the first ({error})"
    return ""


def _race(
    worker: Callee[ModelBench], call: ModelCall, about_ms: float
) -> tuple[float, float, bool]:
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
