"""Seeded random inputs for a dispatch and the outputs that they should give, as files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from iree.compiler import ir

from candidates import mlir
from tuner.device.workload import BufferData, Expectation
from tuner.reference.inputs import RANGES, draw_buffers
from tuner.reference.interpreter import interpret
from tuner.reference.scalars import FLOAT_TYPES, Array, UndefinedResultError
from tuner.reference.tolerance import relative_tolerance
from tuner.signature import Access, Argument, read_arguments
from tuner.slicing import Contents, read_program

_SAMPLED_ELEMENTS = 2**20
_LEAST_SHARE_CAUGHT = 0.25


def reference_bytes(arguments: Sequence[Argument]) -> int:
    """About the most memory that `FixtureWriter.write` needs."""
    return sum(each.elements * (32 if each.is_output else 10) for each in arguments)


class FixtureWriter:
    """Runs in a worker, which keeps large tensors out of the tuner's own memory."""

    @mlir.context()
    def write(
        self, program: str, seed: int, folder: Path, tf32: bool = False
    ) -> tuple[BufferData, ...] | None:
        """Returns None if no inputs give results that tell a wrong kernel from a right one."""
        module = ir.Module.parse(program)
        contents = read_program(module)
        arguments, rng = read_arguments(contents.function), np.random.default_rng(seed)
        tolerance = relative_tolerance(contents.function, contents.problem, tf32)
        for ranges in RANGES:
            initial = draw_buffers(contents, arguments, ranges, rng)
            try:
                right, sums = _run(contents, arguments, initial, {})
                if not all(np.isfinite(output).all() for output in right.values()):
                    continue
                # A check is worth something only if it fails a kernel that loses half of each sum.
                halved = {contents.root.result: (sums / 2).astype(sums.dtype, copy=False)}
                wrong, _ = _run(contents, arguments, initial, halved)
            except UndefinedResultError:
                continue
            outputs = {i: _Output(arguments[i], values, tolerance) for i, values in right.items()}
            if any(outputs[i].share_caught(wrong[i]) >= _LEAST_SHARE_CAUGHT for i in outputs):
                return tuple(
                    _save(folder / str(i), argument, initial[i], outputs.get(i))
                    for i, argument in enumerate(arguments)
                )
        return None


@dataclass(frozen=True)
class _Output:
    argument: Argument
    values: Array
    relative_tolerance: float

    @property
    def absolute_tolerance(self) -> float:
        # A float may round to either of the integers beside it.
        rounding = self.relative_tolerance > 0 and self.argument.element_type not in FLOAT_TYPES
        return self.relative_tolerance * math.sqrt(np.mean(_sample(self.values) ** 2)) + rounding

    def share_caught(self, wrong: Array) -> float:
        right = _sample(self.values)
        allowed = self.relative_tolerance * np.abs(right) + self.absolute_tolerance
        return 1 - float(np.mean(np.abs(_sample(wrong) - right) <= allowed))


def _run(
    contents: Contents,
    arguments: Sequence[Argument],
    initial: Sequence[Array],
    given: Mapping[ir.Value, Array],
) -> tuple[dict[int, Array], Array]:
    """The outputs by position, and the contraction's own result."""
    outputs = {i: initial[i].copy() for i, each in enumerate(arguments) if each.is_output}
    buffers = [outputs.get(i, buffer) for i, buffer in enumerate(initial)]
    return outputs, interpret(contents.function, buffers, given)[contents.root.result]


def _sample(values: Array) -> Array:
    return values.ravel()[:: values.size // _SAMPLED_ELEMENTS | 1].astype(np.float64)


def _save(stem: Path, argument: Argument, initial: Array, output: _Output | None) -> BufferData:
    initial_file, expected = None, None
    if argument.access is not Access.WRITE:
        initial_file = stem.with_suffix(".initial")
        initial.tofile(initial_file)
    if output:
        file = stem.with_suffix(".expected")
        output.values.tofile(file)
        expected = Expectation(file, output.relative_tolerance, output.absolute_tolerance)
    return BufferData(argument.elements, argument.element_bytes, initial_file, expected)
