"""Draws data for a model until each of its outputs would show a wrong kernel."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path

from tuner.device.expectation import Evidence
from tuner.device.model_bench import BaselineRun, DataSet, ModelBench, ModelCall
from tuner.inputs.model_data import ParameterFile, as_argument, missing_weights
from tuner.program.dispatch import Model
from tuner.program.element_types import Input
from tuner.program.invocation import Invocation, OutputForm
from tuner.system.worker import Callee, WorkerError, WorkerKilledError, WorkerTimeoutError
from tuner.validation.seeding import InputRanges, WeightRanges, seeded_inputs, write_seeded_weights
from tuner.workspace.plan import Plan

TIMEOUT_S = 1800

ModelWorker = Callee[ModelBench]

# For a signal that dies out; for one that overflows or saturates; and for logarithms and roots.
_LARGE = InputRanges((-8, 8), counts=(1, 4), flags=(0, 2))
_SMALL = InputRanges((-1 / 16, 1 / 16), quantized=(-1, 2), counts=(1, 3), flags=(0, 2))
_POSITIVE = InputRanges((0.25, 1), quantized=(1, 4), counts=(0, 2), flags=(0, 2))
# Small factors also serve as offsets, where names do not tell the two apart.
_SMALL_FACTORS = (1 / 8, 3 / 8)
_USUAL = WeightRanges()
_GIVEN = None, _USUAL  # the user's inputs
_SEEDED = [
    *((inputs, _USUAL) for inputs in (InputRanges(), _LARGE, _SMALL, _POSITIVE)),
    (_POSITIVE, WeightRanges(2, _SMALL_FACTORS, quantized=(0, 2))),
    (_SMALL, WeightRanges(1 / 2, (1 / 16, 1 / 8), quantized=(-1, 2))),
    (_LARGE, WeightRanges(4)),
]
_SHORTFALLS = {
    Evidence.NOT_FINITE: "was not compared, as the default's is not finite",
    Evidence.CONSTANT: "shows little, as the default's is all alike",
    Evidence.INSENSITIVE: "may hide a wrong kernel, as other inputs barely change it",
}


class NotRunError(Exception):
    """The baseline cannot be run, so nothing can be said of the spec."""


class ModelInputs:
    def __init__(self, plan: Plan, model: Model, pool: Executor) -> None:
        """It starts on the usual weights at once."""
        self._plan, self._model, self._seed = plan, model, plan.checks.seed
        self._missing = missing_weights(model.weights, plan.parameters)
        self._usual = pool.submit(self._write_weights, _USUAL, self._new_folder())
        self.data_sets: Sequence[DataSet] = ()  # the first is the one to time
        self.notes: Sequence[str] = ()  # of each call: what was seeded, and what shows too little

    def record(self, worker: ModelWorker) -> Sequence[BaselineRun]:
        """Runs the baseline on the data sets, which it chooses once, and gives the first's runs."""
        if not self.data_sets:
            self._choose(worker)
        first, *_ = (self._record(worker, data) for data in self.data_sets)
        return first

    def _choose(self, worker: ModelWorker) -> None:
        """Keeps the first draw that runs, and each in which some output shows more than before."""
        kept, failures, tried = list[DataSet](), list[NotRunError](), 0
        invocations, given = self._model.invocations, [_GIVEN] if self._plan.call.inputs else []
        best = [dict.fromkeys(call.outputs, Evidence.NOT_FINITE) for call in invocations]
        for number, (inputs, weights) in enumerate([*given, *_SEEDED]):
            if weights != _USUAL and not (self._missing and kept):
                break
            folder = self._new_folder()
            try:
                draw = self._draw(number, inputs, weights, folder)
                runs, tried = self._record(worker, draw), tried + 1
            except NotRunError as error:  # seeded data may hold a divisor of 0, for one
                if not kept and (inputs is None or isinstance(error.__cause__, WorkerTimeoutError)):
                    raise
                failures.append(error)
            else:
                if _improves(best, runs) or not kept:
                    kept.append(draw)
                    if not any(map(_shortfalls, best)):
                        break
                    continue
                worker.call(TIMEOUT_S, ModelBench.forget, number)
            shutil.rmtree(folder)
        if not kept:
            raise failures[0]
        self.data_sets, self.notes = kept, [self._note(kept, own, tried) for own in best]

    def _record(self, worker: ModelWorker, draw: DataSet) -> Sequence[BaselineRun]:
        try:
            return worker.call(TIMEOUT_S, ModelBench.record, draw)
        except WorkerKilledError:
            raise
        except WorkerError as error:
            raise NotRunError(f"it fails without the spec ({error}){self._advice}") from error

    def _draw(
        self, number: int, inputs: InputRanges | None, weights: WeightRanges, folder: Path
    ) -> DataSet:
        try:
            is_usual = weights == _USUAL
            seeded = self._usual.result() if is_usual else self._write_weights(weights, folder)
            calls = [self._call(invocation, inputs) for invocation in self._model.invocations]
        except (OSError, RuntimeError, MemoryError) as error:
            raise NotRunError(f"its seeded data cannot be written ({error})") from error
        given = [(file.scope, file.path) for file in self._plan.parameters]
        return DataSet(number, [*given, *seeded], calls)

    def _call(self, invocation: Invocation, ranges: InputRanges | None) -> ModelCall:
        forms, function, outputs = invocation.inputs or (), invocation.function, invocation.outputs
        given = list(map(as_argument, self._plan.call.inputs, forms))
        if ranges is None:
            return ModelCall(function, given, outputs)

        def seeded(seed: int) -> list[Input]:
            """The user's numbers stay, as they may be sizes."""
            drawn = enumerate(seeded_inputs(forms, seed, ranges))
            return [given[i] if given and forms[i].shape is None else value for i, value in drawn]

        can_vary = any(form.shape is not None and form.index_limit != 1 for form in forms)
        contrast = seeded(self._seed + 1) if can_vary else None
        return ModelCall(function, seeded(self._seed), outputs, contrast)

    def _write_weights(self, ranges: WeightRanges, folder: Path) -> list[ParameterFile]:
        return write_seeded_weights(self._missing, self._seed, folder, ranges)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._plan.scratch))

    def _note(
        self, kept: Sequence[DataSet], best: Mapping[OutputForm, Evidence], tried: int
    ) -> str:
        parts, seeded = [], [f"{len(self._missing)} weights"] if self._missing else []
        if not self._plan.call.inputs:
            seeded.append("inputs")
        if seeded:
            parts.append(f"with seeded {' and '.join(seeded)}")
        if self._plan.call.inputs and len(kept) > 1:
            parts.append("compared on seeded data too, as your inputs showed too little")
        if shortfalls := _shortfalls(best):
            lacks = []
            for evidence in sorted(set(shortfalls.values())):
                first, *more = (form for form, shown in shortfalls.items() if shown is evidence)
                like = f" (like {len(more)} more)" if more else ""
                lacks.append(f"{first.label}{like} {_SHORTFALLS[evidence]}")
            parts.append(f"in the best of {tried} draws, {', and '.join(lacks)}{self._advice}")
        return "; ".join(parts)

    @property
    def _advice(self) -> str:
        is_lacking = {"--input": not self._plan.call.inputs, "--parameters": self._missing}
        wanted = " or ".join(filter(is_lacking.get, is_lacking))
        return f"; it may need your own {wanted}" if wanted else ""


def _shortfalls(best: Mapping[OutputForm, Evidence]) -> dict[OutputForm, Evidence]:
    return {form: shown for form, shown in best.items() if shown < _wanted(form)}


def _wanted(form: OutputForm) -> Evidence:
    if not form.is_computed:
        return Evidence.NOT_FINITE
    return Evidence.SENSITIVE if form.reads_inputs else Evidence.INSENSITIVE


def _improves(best: Sequence[dict[OutputForm, Evidence]], found: Sequence[BaselineRun]) -> bool:
    """Takes any better evidence into `best`."""
    is_better = False
    for own, run in zip(best, found, strict=True):
        for (form, before), now in zip(own.items(), run.evidence, strict=True):
            is_better |= before < min(now, _wanted(form))
            own[form] = max(before, now)
    return is_better
