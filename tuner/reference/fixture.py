"""Seeded random inputs for a dispatch and the outputs that they should give, as files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.problem import Elementwise
from tuner.device.workload import BufferData, ExpectedOutput, as_bounds
from tuner.program.dispatch import Case
from tuner.program.element_types import FLOAT_TYPES, Array
from tuner.program.signature import Access, Argument, sizer_for
from tuner.program.slicing import Contents, read_program
from tuner.reference import reduced_shape
from tuner.reference.error_bounds import error_bounds
from tuner.reference.inputs import RANGES, draw_buffers
from tuner.reference.interpreter import interpret
from tuner.reference.scalars import UndefinedResultError
from tuner.reference.tolerance import relative_tolerance, sample, typical_size
from tuner.reference.views import Arrays
from tuner.shapes import Shape

_LEAST_SHARE_CAUGHT = 0.25


def reference_bytes(arguments: Sequence[Argument]) -> int:
    """About the most memory that `FixtureWriter.write` needs."""
    return sum(argument.elements * (64 if argument.is_output else 10) for argument in arguments)


class FixtureWriter:
    """Runs in a worker, which keeps large tensors out of the tuner's own memory."""

    @mlir.context()
    def write(
        self, program: str, case: Case, seed: int, folder: Path, tf32: bool = False
    ) -> tuple[BufferData, ...] | None:
        """Returns None if no inputs give results that tell a wrong kernel from a right one."""
        module = ir.Module.parse(program)
        contents, rng = read_program(module), np.random.default_rng(seed)
        for ranges in RANGES:
            initial = draw_buffers(contents, case, ranges, rng)
            with suppress(UndefinedResultError):
                if outputs := _sensitive_outputs(contents, case, initial, tf32):
                    return tuple(
                        _save(folder / str(i), argument, initial[i], outputs.get(i))
                        for i, argument in enumerate(case.arguments)
                    )
        return None

    def disagreement(self, shape: Shape, program: str) -> str | None:
        return reduced_shape.disagreement(shape, program)


class _Expected(NamedTuple):
    values: Array
    bounds: Array  # on each value's error

    def share_caught(self, wrong: Array) -> float:
        errors = np.abs(sample(wrong) - sample(self.values))
        return 1 - float(np.mean(errors <= sample(self.bounds)))


def _sensitive_outputs(
    contents: Contents, case: Case, initial: Sequence[Array], tf32: bool
) -> dict[int, _Expected] | None:
    right, values = _run(contents, case, initial, {})
    sums_nothing = contents.kind == Elementwise.kind  # and a mask holds infinities
    if any((np.isnan(x) if sums_nothing else ~np.isfinite(x)).any() for x in right.values()):
        return None
    outputs = _bounded(contents, case, right, values, tf32)
    if sums_nothing:
        return outputs
    # A check is worth something only if it fails a kernel that loses half of each sum.
    first, *others = contents.root.results
    halved = {first: (values[first] / 2).astype(values[first].dtype, copy=False)}
    values = {result: values[result] for result in others}  # which frees the rest
    wrong, _ = _run(contents, case, initial, values | halved)
    is_sensitive = any(outputs[i].share_caught(wrong[i]) >= _LEAST_SHARE_CAUGHT for i in outputs)
    return outputs if is_sensitive else None


def _bounded(
    contents: Contents, case: Case, right: Mapping[int, Array], values: Arrays, tf32: bool
) -> dict[int, _Expected]:
    """No bound is under the tolerance, which covers what the IR leaves open, such as exp's form."""
    sizer = sizer_for(contents.function, case.scalars)
    tolerance = relative_tolerance(contents.function, sizer, tf32)
    outputs = {}
    for i, bounds in error_bounds(contents, values, sizer, tf32).items():
        least = np.nan_to_num(np.abs(right[i].astype(np.float32)), copy=False, posinf=0)
        least = tolerance * (least + typical_size(right[i]))
        if tolerance and case.arguments[i].element_type not in FLOAT_TYPES:
            least += 1  # a float may round to either of the integers beside it
        outputs[i] = _Expected(right[i], as_bounds(np.maximum(bounds, least, out=bounds)))
    return outputs


def _run(
    contents: Contents, case: Case, initial: Sequence[Array], given: Arrays
) -> tuple[dict[int, Array], dict[ir.Value, Array]]:
    """The outputs by position, and every value."""
    outputs = {i: initial[i].copy() for i, arg in enumerate(case.arguments) if arg.is_output}
    buffers = [outputs.get(i, buffer) for i, buffer in enumerate(initial)]
    return outputs, interpret(contents.function, buffers, given, case.scalars)


def _save(stem: Path, argument: Argument, initial: Array, output: _Expected | None) -> BufferData:
    initial_file, expected = None, None
    if argument.access is not Access.WRITE:
        initial_file = stem.with_suffix(".initial")
        initial.tofile(initial_file)
    if output:
        expected = ExpectedOutput(stem.with_suffix(".expected"), stem.with_suffix(".bounds"))
        output.values.tofile(expected.file)
        output.bounds.tofile(expected.bounds)
    return BufferData(
        argument.elements, argument.element_type, argument.element_bytes, initial_file, expected
    )
