"""Runs a model with and without a spec, and compares its outputs and its time."""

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
from tuner.program.invocation import OutputForm
from tuner.results.run import ModelResult
from tuner.stats.difference import Difference
from tuner.stats.gain import ATTEMPTS, NOISE, Gain, is_real_gain
from tuner.system import host
from tuner.system.out_of_memory import is_out_of_memory
from tuner.system.worker import WorkerError, WorkerKilledError, once_more_if_killed
from tuner.validation.builds import Builds, Kept
from tuner.validation.model_inputs import TIMEOUT_S, ModelInputs, ModelWorker, NotRunError
from tuner.workspace.plan import Plan

_ROUNDS, _SLOW_ROUNDS, _SLOW_MS = 21, 9, 250
_USABLE_MEMORY = 0.8
# How far outputs may move, relative to their size, by the coarsest type that the model rounds to.
_TOLERANCES = {"f8": 0.3, "bf16": 0.1, "i8": 0.05, "f16": 0.02, "tf32": 0.02, "": 0.001}


@dataclass(frozen=True)
class Finding:
    results: Sequence[ModelResult] = ()
    harm: str = ""  # completes "with its entry, ..."
    is_timed: bool = False  # whether it took timing to show the harm
    is_only_slow: bool = False


class ModelRun:
    def __init__(self, plan: Plan, runner: Runner, builds: Builds, model: Model) -> None:
        """It starts on the baseline and the weights at once, beside whatever else is compiling."""
        self.model, self._plan, self._runner, self._builds = model, plan, runner, builds
        self.loads = 1  # of a build, for each data set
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

    def examine(self, kept: Kept, timed: bool) -> Finding:
        """Raises `NotRunError` where no entry can be at fault."""
        if self._obstacle:
            raise NotRunError(self._obstacle)
        self._builds.start(self.model.source, kept)

        def on(lent: DeviceWorker) -> Finding:
            worker = self._worker_beside(lent)
            return once_more_if_killed(lambda: self._examine(worker, kept, timed))

        try:
            return self._runner.run(on)
        except WorkerKilledError as error:
            raise NotRunError(f"{error}, twice") from error

    def _lack_of_memory(self, copies: int, what: str) -> str:
        needed, device = copies * sum(map(weight_bytes, self.model.weights)), self._plan.devices[0]
        if needed > _USABLE_MEMORY * (device.memory_bytes or host.memory_bytes()):
            return f"{what}, {needed / 2**30:.0f} GiB, do not fit {device.uri}"
        return ""

    def _open_worker(self, lent: DeviceWorker) -> ModelWorker:
        baseline = self._builds.start(self.model.source, ()).result()
        if not isinstance(baseline, Build):
            raise NotRunError(f"it does not compile without the spec ({baseline})")
        bench = functools.partial(ModelBench, lent.device.uri, baseline.file, self._tolerance())
        worker = lent.open_beside(bench)
        self._workers.callback(worker.close)
        return worker

    def _examine(self, worker: ModelWorker, kept: Kept, timed: bool) -> Finding:
        source, is_timing = self.model.source, False
        about_ms = [run.milliseconds for run in self._inputs.record(worker)]
        tuned = self._builds.start(source, kept).result()
        if not isinstance(tuned, Build):
            return Finding(harm=f"{source.name} does not compile ({tuned})")
        try:
            finding = self._compare(worker, tuned.file)
            is_timing = timed and not finding.harm
            return self._time(worker, finding.results, about_ms) if is_timing else finding
        except WorkerKilledError:
            raise
        except WorkerError as error:
            if is_out_of_memory(str(error)):
                raise NotRunError(f"the device ran out of memory ({error})") from error
            return Finding(harm=f"{source.name} fails ({error})", is_timed=is_timing)

    def _compare(self, worker: ModelWorker, build: Path) -> Finding:
        invocations = self.model.invocations
        differences: list[list[Difference]] = [[] for _ in invocations]
        for data in [*reversed(self._inputs.data_sets)] * self.loads:  # the first stays loaded
            calls = worker.call(TIMEOUT_S, ModelBench.compare, build, data)
            for invocation, outputs, found in zip(invocations, calls, differences, strict=True):
                for form, output in zip(invocation.outputs, outputs, strict=True):
                    if output.difference and output.is_wrong:
                        name = f"{invocation.label} of {self.model.source.name}"
                        return Finding(harm=f"{name} {_differs(form, output.difference)}")
                    if output.difference and form.is_computed:
                        found.append(output.difference)
        errors = (Difference.worst(found) if found else None for found in differences)
        rows = zip(invocations, errors, self._inputs.notes, strict=True)
        return Finding([ModelResult(call, error=error, note=note) for call, error, note in rows])

    def _time(
        self, worker: ModelWorker, compared: Sequence[ModelResult], about_ms: Sequence[float]
    ) -> Finding:
        if obstacle := self._add_baseline(worker):
            return Finding([_noting(result, f"not timed: {obstacle}") for result in compared])
        calls, results, harm = self._inputs.data_sets[0].calls, [], ""
        for result, call, milliseconds in zip(compared, calls, about_ms, strict=True):
            default, tuned, is_slower = _race(worker, call, milliseconds)
            results.append(replace(result, default_ms=default, tuned_ms=tuned))
            if is_slower:
                name = f"{result.invocation.label} of {self.model.source.name}"
                harm = f"{name} takes {tuned:.3g} ms, and {default:.3g} ms without"
        return Finding(results, harm, is_timed=True, is_only_slow=True)

    def _add_baseline(self, worker: ModelWorker) -> str:
        """Or says why it cannot, which is no entry's fault."""
        if obstacle := self._lack_of_memory(2, "two copies of its weights"):
            return obstacle
        try:
            worker.call(TIMEOUT_S, ModelBench.add_baseline, self._inputs.data_sets[0])
        except WorkerError as error:
            return f"a second copy of it does not run beside the first ({error})"
        return ""

    def _tolerance(self) -> float:
        checks, inventory = self._plan.checks, self._plan.inventory
        if checks.exact:
            return 0
        types = {
            argument.element_type
            for found in (*inventory.dispatches, *inventory.skipped)
            if found.executables_in(self.model.source)
            for case in found.cases
            for argument in case.arguments
            # Quantized weights round nothing, and quantized activations do.
            if argument.is_output or argument.element_type != "i8"
        }
        types.add("tf32" if checks.precision is Precision.tf32 else "")
        return next(
            _TOLERANCES[key] for key in _TOLERANCES for name in types if name.startswith(key)
        )


def _differs(form: OutputForm, difference: Difference) -> str:
    gap = f"by {difference.relative:.2g} of their size"
    if form.is_integral:
        gap = f"by up to {difference.largest:g}, though they are computed in integers"
    return f"gives outputs that differ {gap} ({form.label})"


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
