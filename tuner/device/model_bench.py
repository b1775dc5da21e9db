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

Call = tuple[str, Sequence[Input]]  # a function, and its inputs

_SAMPLE_S = 0.02


@dataclass(frozen=True)
class Agreement:
    """How the outputs of a build differ from those of the baseline."""

    difference: Difference
    noise: Difference  # between two runs of the baseline itself
    is_telling: bool  # whether the baseline's outputs are finite numbers, and not all the same
    baseline_ms: float  # roughly


@dataclass(frozen=True)
class _Expected:
    outputs: list[Array]
    noise: Difference
    milliseconds: float


class ModelBench:
    """A model may keep state, so each build makes the same calls first, as soon as it is loaded."""

    def __init__(self, uri: str, parameters: Sequence[tuple[str, Path]]) -> None:
        self._runtime = Runtime(uri, parameters)
        self._programs: list[Program] = []
        self._calls: Sequence[Call] = ()
        self._expected: list[_Expected] = []

    def load_baseline(self, build: Path, calls: Sequence[Call]) -> None:
        self._programs, self._calls = [self._runtime.load(build)], calls
        self._expected = list(map(self._expect, calls))

    def load_tuned(self, build: Path) -> list[Agreement]:
        """How it agrees with the baseline in each call."""
        del self._programs[1:]  # frees its weights first
        self._programs.append(self._runtime.load(build))
        found = (self._run_twice(self._programs[1], each)[0] for each in self._calls)
        return [
            Agreement(
                Difference.worst(map(Difference.between, expected.outputs, outputs)),
                expected.noise,
                any(map(_is_telling, expected.outputs)),
                expected.milliseconds,
            )
            for expected, outputs in zip(self._expected, found, strict=True)
        ]

    def race(self, position: int, rounds: int) -> list[list[float]]:
        """Each build's milliseconds for one call, in each round. Each goes first in turn."""
        function, inputs = self._calls[position]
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

    def _expect(self, call: Call) -> _Expected:
        first, again, milliseconds = self._run_twice(self._programs[0], call)
        noise = Difference.worst(map(Difference.between, first, again))
        return _Expected(first, noise, milliseconds)

    def _run_twice(self, program: Program, call: Call) -> tuple[list[Array], list[Array], float]:
        """The outputs of both runs, and the milliseconds of the second."""
        first, start = self._outputs(program, *call), time.perf_counter()
        again = self._outputs(program, *call)
        return first, again, 1000 * (time.perf_counter() - start)

    def _outputs(self, program: Program, function: str, inputs: Sequence[Input]) -> list[Array]:
        """A model may write into its inputs, so each run has fresh ones."""
        results = program.call(function, *map(self._argument, inputs))
        is_tensor = (isinstance(each, rt.HalBufferView) for each in results)
        arrays = (self._runtime.download(r) if next(is_tensor) else np.asarray(r) for r in results)
        return [each.view(each.real.dtype) if each.ndim else each for each in arrays]  # if complex

    def _argument(self, value: Input) -> int | float | rt.HalBufferView:
        return self._runtime.upload(value) if isinstance(value, np.ndarray) else value


def _is_telling(output: Array) -> bool:
    values = output.astype(np.float64)
    return bool(values.size and np.isfinite(values).all() and (values.size == 1 or np.ptp(values)))
