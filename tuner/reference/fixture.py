"""Seeded random inputs for a dispatch and the outputs that they should give, as files."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from tuner.device.workload import POISON, BufferData, Expectation
from tuner.reference.interpreter import interpret
from tuner.reference.scalars import BUFFER_TYPES, FLOAT_TYPES, Array
from tuner.reference.tolerance import relative_tolerance
from tuner.signature import Access, Argument, read_arguments
from tuner.slicing import read_program

_INTEGER_RANGE = 8
_SAMPLED_ELEMENTS = 2**20


def reference_bytes(arguments: Sequence[Argument]) -> int:
    """About the most memory that `FixtureWriter.write` needs."""
    return sum(each.elements * (24 if each.is_output else 10) for each in arguments)


class FixtureWriter:
    """Runs in a worker, which keeps large tensors out of the tuner's own memory."""

    @mlir.context()
    def write(self, program: str, seed: int, folder: Path) -> tuple[BufferData, ...]:
        module = ir.Module.parse(program)
        contents = read_program(module)
        function, problem = contents.function, contents.problem
        arguments = read_arguments(function)
        # Factors of this size give sums near 1, which neither drown a bias nor overflow an exp.
        bound = math.sqrt(3) / problem.nest.volume("k") ** 0.25
        factors = _arguments_behind(contents.root.operands[:2])
        rng = np.random.default_rng(seed)

        # An epilogue may need positive operands, as a batch norm's square root does.
        for other_range in ((-1.0, 1.0), (0.5, 1.5)):
            initial = [
                _initial(each, rng, *((-bound, bound) if position in factors else other_range))
                for position, each in enumerate(arguments)
            ]
            final = [
                a.copy() if each.is_output else a
                for each, a in zip(arguments, initial, strict=True)
            ]
            interpret(function, final)
            outputs = (a for each, a in zip(arguments, final, strict=True) if each.is_output)
            if all(np.isfinite(output).all() for output in outputs):
                break
        else:
            raise UntunableError("random inputs give it infinite or undefined results")

        tolerance = relative_tolerance(function, problem)
        return tuple(
            _save(folder / str(position), *parts, tolerance)
            for position, parts in enumerate(zip(arguments, initial, final, strict=True))
        )


def _arguments_behind(values: Sequence[ir.Value]) -> set[int]:
    positions = set()
    for value in values:
        if isinstance(value.owner, ir.Block):
            positions.add(ir.BlockArgument(value).arg_number)
        else:
            positions |= _arguments_behind(value.owner.operands)
    return positions


def _initial(argument: Argument, rng: np.random.Generator, low: float, high: float) -> Array:
    dtype = BUFFER_TYPES[argument.element_type]
    if argument.access is Access.WRITE:
        poison = np.full(argument.elements * argument.element_bytes, POISON, np.uint8)
        return poison.view(dtype).reshape(argument.shape)
    if argument.element_type not in FLOAT_TYPES:
        limit = _INTEGER_RANGE
        return rng.integers(-limit, limit, argument.shape, dtype, endpoint=True)
    values = rng.random(argument.shape, np.float32)
    values *= high - low
    values += low
    return np.asarray(values).astype(dtype, copy=False)


def _save(
    stem: Path, argument: Argument, initial: Array, final: Array, tolerance: float
) -> BufferData:
    initial_file, expected = None, None
    if argument.access is not Access.WRITE:
        initial_file = stem.with_suffix(".initial")
        initial.tofile(initial_file)
    if argument.is_output:
        final.tofile(stem.with_suffix(".expected"))
        sample = final.ravel()[:: final.size // _SAMPLED_ELEMENTS | 1].astype(np.float64)
        absolute = tolerance * math.sqrt(np.mean(sample**2))
        if tolerance and argument.element_type not in FLOAT_TYPES:
            absolute += 1  # a float may round to either neighbour
        expected = Expectation(stem.with_suffix(".expected"), tolerance, absolute)
    return BufferData(argument.elements, argument.element_bytes, initial_file, expected)
