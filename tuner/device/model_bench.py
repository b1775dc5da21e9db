"""Runs two builds of a whole model on one device. It lives in a worker."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import iree.runtime as rt
import numpy as np

from tuner.device.expectation import Agreement, Evidence, Expectation
from tuner.device.runtime import Program, Runtime, Value
from tuner.program.element_types import FLOAT_TYPES, Array, Input
from tuner.program.invocation import OutputForm
from tuner.stats.interleave import alternating, interleave, swapped

_SAMPLE_S = 0.02


@dataclass(frozen=True)
class ModelCall:
    function: str
    inputs: Sequence[Input]
    outputs: Sequence[OutputForm]
    contrast: Sequence[Input] | None = None  # other inputs, which should give other outputs


@dataclass(frozen=True)
class DataSet:
    """One set of data for a model."""

    number: int
    parameters: Sequence[tuple[str, Path]]
    calls: Sequence[ModelCall]


@dataclass(frozen=True)
class BaselineRun:
    """Of the baseline, in one call."""

    evidence: Sequence[Evidence]  # of each output
    milliseconds: float  # roughly


@dataclass(frozen=True)
class _Runs:
    """One call, made twice: only the second shows what the first did to the model's state."""

    outputs: list[tuple[Array, Array]]
    milliseconds: float  # of the second

    @property
    def is_repeated(self) -> bool:
        return all(first.tobytes() == second.tobytes() for first, second in self.outputs)


class ModelBench:
    """A model may keep state, so each build makes the same calls first, as soon as it is loaded.

    Only a race holds two builds, and so two copies of the weights.
    """

    def __init__(self, uri: str, baseline: Path, tolerance: float) -> None:
        """`tolerance` is for the outputs in which floats play a part."""
        self._runtime, self._baseline, self._tolerance = Runtime(uri), baseline, tolerance
        self._programs: list[Program] = []
        self._recorded: dict[int, tuple[list[BaselineRun], list[list[Expectation]]]] = {}

    def record(self, data: DataSet) -> list[BaselineRun]:
        if data.number not in self._recorded:
            self._recorded[data.number] = self._record(data)
        return self._recorded[data.number][0]

    def forget(self, number: int) -> None:
        self._programs.clear()
        del self._recorded[number]

    def compare(self, build: Path, data: DataSet) -> list[list[Agreement]]:
        """How each output of each call agrees with the baseline's, which must be recorded."""
        _, expectations = self._recorded[data.number]
        return [
            list(map(Expectation.judge, expected, runs.outputs))
            for expected, runs in zip(expectations, self._start(build, data), strict=True)
        ]

    def add_baseline(self, data: DataSet) -> None:
        """Loads it beside the build that was last compared, to race that."""
        self._programs.insert(0, self._runtime.load(self._baseline, data.parameters))
        for call in data.calls:
            self._outputs(call, call.inputs)

    def race(self, call: ModelCall, rounds: int) -> list[list[float]]:
        """Each build's milliseconds for one call, in each round. Each goes first in turn."""
        arguments = list(map(self._argument, call.inputs))

        def seconds(program: Program, calls: int) -> float:
            start = time.perf_counter()
            for _ in range(calls):
                program.call(call.function, *arguments)
            return (time.perf_counter() - start) / calls

        calls = {program: math.ceil(_SAMPLE_S / seconds(program, 1)) for program in self._programs}
        orders = swapped(alternating(rounds))
        race = interleave(calls, lambda program: 1000 * seconds(program, calls[program]), orders)
        return list(race.samples.values())

    def _record(self, data: DataSet) -> tuple[list[BaselineRun], list[list[Expectation]]]:
        first = second = self._start(self._baseline, data)
        # Some models magnify rounding errors, and perturbed inputs show by how much.
        inputs = (value for call in data.calls for value in call.inputs)
        is_perturbed = self._tolerance and any(map(_is_float, inputs))
        if is_perturbed:
            calls = [
                replace(call, inputs=list(map(_perturbed, call.inputs))) for call in data.calls
            ]
            data = replace(data, calls=calls)
        if is_perturbed or not all(runs.is_repeated for runs in first):
            second = self._start(self._baseline, data)  # only a fresh start tells noise from state
        recordings, expectations = [], []
        for call, runs, again in zip(data.calls, first, second, strict=True):
            contrasts: Sequence[Array | None] = [None] * len(call.outputs)
            if call.contrast is not None:
                contrasts = self._outputs(call, call.contrast)
            tolerances = [0 if form.is_integral else self._tolerance for form in call.outputs]
            expected = list(map(Expectation.of, runs.outputs, again.outputs, contrasts, tolerances))
            recordings.append(
                BaselineRun([output.evidence for output in expected], runs.milliseconds)
            )
            expectations.append(expected)
        return recordings, expectations

    def _start(self, build: Path, data: DataSet) -> list[_Runs]:
        self._programs.clear()  # frees their weights first
        self._programs.append(self._runtime.load(build, data.parameters))
        return list(map(self._run_twice, data.calls))

    def _run_twice(self, call: ModelCall) -> _Runs:
        first, start = self._outputs(call, call.inputs), time.perf_counter()
        second = self._outputs(call, call.inputs)
        milliseconds = 1000 * (time.perf_counter() - start)
        return _Runs(list(zip(first, second, strict=True)), milliseconds)

    def _outputs(self, call: ModelCall, inputs: Sequence[Input]) -> list[Array]:
        """Of the build that was loaded last. It may write into its inputs, so those are fresh."""
        arguments = list(map(self._argument, inputs))
        results = self._programs[0].call(call.function, *arguments)
        return [
            self._output(arguments[form.position]).view(np.asarray(inputs[form.position]).dtype)
            if form.is_input
            else self._output(results[form.position])
            for form in call.outputs
        ]

    def _output(self, result: Value) -> Array:
        """A complex number becomes its two parts."""
        if not isinstance(result, rt.HalBufferView):
            return np.asarray(result)
        array = self._runtime.download(result)
        return array.view(array.real.dtype) if array.ndim else array

    def _argument(self, value: Input) -> Value:
        return self._runtime.upload(value) if isinstance(value, np.ndarray) else value


def _is_float(value: Input) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.type in FLOAT_TYPES.values()


def _perturbed(value: Input) -> Input:
    """With each float's last bit flipped. Whole numbers stay, as they may be masks or positions."""
    if not _is_float(value):
        return value
    array = np.asarray(value)
    flipped = np.asarray(array.view(f"u{array.itemsize}") ^ 1).view(array.dtype)
    return np.where(array == np.rint(array), array, flipped)
