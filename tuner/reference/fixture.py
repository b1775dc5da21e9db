"""Seeded random inputs for a dispatch and the outputs that they should give, as files."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.problem import Elementwise
from tuner.device.workload import BufferData, Expectation
from tuner.dispatch import Case
from tuner.element_types import FLOAT_TYPES, Array
from tuner.inputs.shapes import Shape
from tuner.reference import specimen
from tuner.reference.bounds import RANGES
from tuner.reference.inputs import draw_buffers
from tuner.reference.interpreter import interpret
from tuner.reference.scalars import UndefinedResultError
from tuner.reference.tolerance import relative_tolerance
from tuner.signature import Access, Argument, sizer_for
from tuner.slicing import Contents, read_program

_SAMPLED_ELEMENTS = 2**20
_LEAST_SHARE_CAUGHT = 0.25


def reference_bytes(arguments: Sequence[Argument]) -> int:
    """About the most memory that `FixtureWriter.write` needs."""
    return sum(each.elements * (48 if each.is_output else 10) for each in arguments)


class FixtureWriter:
    """Runs in a worker, which keeps large tensors out of the tuner's own memory."""

    @mlir.context()
    def write(
        self, program: str, case: Case, seed: int, folder: Path, tf32: bool = False
    ) -> tuple[BufferData, ...] | None:
        """Returns None if no inputs give results that tell a wrong kernel from a right one."""
        module = ir.Module.parse(program)
        contents, rng = read_program(module), np.random.default_rng(seed)
        sizer = sizer_for(contents.function, case.scalars)
        tolerance = relative_tolerance(contents.function, sizer, tf32)
        for ranges in RANGES:
            initial = draw_buffers(contents, case, ranges, rng)
            with suppress(UndefinedResultError):
                if outputs := _telling_outputs(contents, case, initial, tolerance):
                    return tuple(
                        _save(folder / str(i), argument, initial[i], outputs.get(i))
                        for i, argument in enumerate(case.arguments)
                    )
        return None

    def disagreement(self, shape: Shape, program: str) -> str | None:
        return specimen.disagreement(shape, program)


@dataclass(frozen=True)
class _Output:
    argument: Argument
    values: Array
    relative_tolerance: float

    @property
    def absolute_tolerance(self) -> float:
        # A float may round to either of the integers beside it.
        rounding = self.relative_tolerance > 0 and self.argument.element_type not in FLOAT_TYPES
        finite = np.nan_to_num(_sample(self.values), posinf=0, neginf=0)
        return self.relative_tolerance * math.sqrt(np.mean(finite**2)) + rounding

    def share_caught(self, wrong: Array) -> float:
        right = _sample(self.values)
        allowed = self.relative_tolerance * np.abs(right) + self.absolute_tolerance
        return 1 - float(np.mean(np.abs(_sample(wrong) - right) <= allowed))


def _telling_outputs(
    contents: Contents, case: Case, initial: Sequence[Array], tolerance: float
) -> dict[int, _Output] | None:
    right, sums = _run(contents, case, initial, {})
    outputs = {i: _Output(case.arguments[i], values, tolerance) for i, values in right.items()}
    if contents.kind == Elementwise.kind:  # it sums nothing, and a mask holds infinities
        return None if any(np.isnan(each).any() for each in right.values()) else outputs
    if not all(np.isfinite(each).all() for each in right.values()):
        return None
    # A check is worth something only if it fails a kernel that loses half of each sum.
    first = contents.root.results[0]
    halved = sums | {first: (sums[first] / 2).astype(sums[first].dtype, copy=False)}
    wrong, _ = _run(contents, case, initial, halved)
    is_telling = any(outputs[i].share_caught(wrong[i]) >= _LEAST_SHARE_CAUGHT for i in outputs)
    return outputs if is_telling else None


def _run(
    contents: Contents, case: Case, initial: Sequence[Array], given: Mapping[ir.Value, Array]
) -> tuple[dict[int, Array], dict[ir.Value, Array]]:
    """The outputs by position, and the root's own results."""
    outputs = {i: initial[i].copy() for i, each in enumerate(case.arguments) if each.is_output}
    buffers = [outputs.get(i, buffer) for i, buffer in enumerate(initial)]
    values = interpret(contents.function, buffers, given, case.scalars)
    return outputs, {each: values[each] for each in contents.root.results}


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
    return BufferData(
        argument.elements, argument.element_type, argument.element_bytes, initial_file, expected
    )
