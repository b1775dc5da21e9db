"""Runs whole models on one device. Lives in a worker process of its own."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import iree.runtime as rt
import numpy as np

from tuner.device.runtime import Program, Runtime, Value
from tuner.difference import Difference
from tuner.element_types import Array, Input

Call = tuple[str, Sequence[Input]]  # a function, and its inputs

_SAMPLE_S = 0.02
_NOISE_ROOM = 4


@dataclass(frozen=True)
class Agreement:
    """How each output of a build differs from that of the baseline."""

    differences: Sequence[Difference]
    noise: Sequence[Difference]  # between two fresh starts of the baseline itself
    is_telling: bool  # whether the baseline's outputs are finite numbers, and not all the same
    baseline_ms: float  # roughly

    def beyond(self, tolerance: float) -> float:
        """The largest relative difference that neither this nor the output's own noise explains."""
        pairs = zip(self.differences, self.noise, strict=True)
        limits = ((gap.relative, max(tolerance, _NOISE_ROOM * own.relative)) for gap, own in pairs)
        return max((gap for gap, limit in limits if gap > limit), default=0)


@dataclass(frozen=True)
class _Runs:
    """One call, made twice: only the second shows what the first did to the model's state."""

    outputs: list[Array]  # of both
    is_repeated: bool  # whether the second gave the same bits
    milliseconds: float  # of the second

    def against(self, other: "_Runs") -> list[Difference]:
        return list(map(Difference.between, self.outputs, other.outputs))


class ModelBench:
    """A model may keep state, so each build makes the same calls first, as soon as it is loaded."""

    def __init__(self, uri: str, parameters: Sequence[tuple[str, Path]]) -> None:
        self._runtime = Runtime(uri, parameters)
        self._programs: list[Program] = []
        self._calls: Sequence[Call] = ()
        self._expected: list[_Runs] = []
        self._noise: list[list[Difference]] = []

    def load_baseline(self, build: Path, calls: Sequence[Call]) -> None:
        self._calls = calls
        self._expected = again = self._start(0, build)
        if not all(each.is_repeated for each in self._expected):
            again = self._start(1, build)  # only a fresh start tells noise from state
        self._noise = list(map(_Runs.against, self._expected, again))

    def load_tuned(self, build: Path) -> list[Agreement]:
        """How it agrees with the baseline in each call."""
        found = zip(self._expected, self._start(1, build), self._noise, strict=True)
        return [
            Agreement(
                expected.against(runs),
                noise,
                any(map(_is_telling, expected.outputs)),
                expected.milliseconds,
            )
            for expected, runs, noise in found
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

    def _start(self, side: int, build: Path) -> list[_Runs]:
        del self._programs[side:]  # frees their weights first
        self._programs.append(self._runtime.load(build))
        return [self._run_twice(self._programs[side], each) for each in self._calls]

    def _run_twice(self, program: Program, call: Call) -> _Runs:
        first, start = self._outputs(program, *call), time.perf_counter()
        second = self._outputs(program, *call)
        milliseconds = 1000 * (time.perf_counter() - start)
        is_repeated = all(a.tobytes() == b.tobytes() for a, b in zip(first, second, strict=True))
        return _Runs([*first, *second], is_repeated, milliseconds)

    def _outputs(self, program: Program, function: str, inputs: Sequence[Input]) -> list[Array]:
        """A model may write into its inputs, so each run has fresh ones."""
        return list(map(self._output, program.call(function, *map(self._argument, inputs))))

    def _output(self, result: Value) -> Array:
        """A complex number becomes its two parts."""
        if not isinstance(result, rt.HalBufferView):
            return np.asarray(result)
        array = self._runtime.download(result)
        return array.view(array.real.dtype) if array.ndim else array

    def _argument(self, value: Input) -> Value:
        return self._runtime.upload(value) if isinstance(value, np.ndarray) else value


def _is_telling(output: Array) -> bool:
    values = output.astype(np.float64)
    return bool(values.size and np.isfinite(values).all() and (values.size == 1 or np.ptp(values)))
