"""Runs whole models on one device. Lives in a worker process of its own."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import iree.runtime as rt
import numpy as np

from tuner.device.runtime import Program, Runtime
from tuner.difference import Difference
from tuner.element_types import Array
from tuner.inputs.tensors import Input

_SAMPLE_S = 0.02


@dataclass(frozen=True)
class Agreement:
    """How the outputs of a build differ from those of the baseline."""

    difference: Difference
    noise: Difference  # between two runs of the baseline itself
    is_telling: bool  # whether the baseline's outputs are finite numbers, and not all the same
    baseline_ms: float  # roughly


class ModelBench:
    """The first build that is loaded is the baseline."""

    def __init__(self, uri: str, parameters: Sequence[tuple[str, Path]]) -> None:
        self._runtime = Runtime(uri, parameters)
        self._programs: list[Program] = []

    def load(self, build: Path, is_baseline: bool) -> None:
        del self._programs[0 if is_baseline else 1 :]  # frees its weights first
        self._programs.append(self._runtime.load(build))

    def try_out(self, function: str, inputs: Sequence[Input]) -> None:
        self._outputs(self._programs[0], function, inputs)

    def compare(self, function: str, inputs: Sequence[Input]) -> Agreement:
        baseline, tuned = self._programs
        start = time.perf_counter()
        first = self._outputs(baseline, function, inputs)
        baseline_ms = 1000 * (time.perf_counter() - start)
        again, found = (self._outputs(each, function, inputs) for each in (baseline, tuned))
        return Agreement(
            Difference.worst(map(Difference.between, first, found)),
            Difference.worst(map(Difference.between, first, again)),
            any(map(_is_telling, first)),
            baseline_ms,
        )

    def race(self, function: str, inputs: Sequence[Input], rounds: int) -> list[list[float]]:
        """The milliseconds of a call of each build, in each round. They take turns to go first."""
        arguments = list(map(self._argument, inputs))

        def seconds(program: Program, calls: int) -> float:
            start = time.perf_counter()
            for _ in range(calls):
                program.call(function, *arguments)
            return (time.perf_counter() - start) / calls

        calls = [math.ceil(_SAMPLE_S / seconds(each, 1)) for each in self._programs]
        times: list[list[float]] = [[], []]
        for turn in range(rounds):
            for side in (turn % 2, 1 - turn % 2):
                times[side].append(1000 * seconds(self._programs[side], calls[side]))
        return times

    def _outputs(self, program: Program, function: str, inputs: Sequence[Input]) -> list[Array]:
        """A model may write into its inputs, so each run has fresh ones."""
        results = program.call(function, *map(self._argument, inputs))
        is_tensor = (isinstance(each, rt.HalBufferView) for each in results)
        return [self._runtime.download(r) if next(is_tensor) else np.asarray(r) for r in results]

    def _argument(self, value: Input) -> int | float | rt.HalBufferView:
        return self._runtime.upload(value) if isinstance(value, np.ndarray) else value


def _is_telling(output: Array) -> bool:
    values = output.astype(np.float64)
    return bool(values.size and np.isfinite(values).all() and (values.size == 1 or np.ptp(values)))
