"""Random inputs for a dispatch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from iree.compiler import ir

from tuner.device.workload import POISON
from tuner.reference.scalars import BUFFER_TYPES, FLOAT_TYPES, Array
from tuner.signature import Access, Argument
from tuner.slicing import Contents

_USUAL_INTEGER = 8


@dataclass(frozen=True)
class Ranges:
    factor_scale: float  # of the contraction's two inputs
    others: tuple[float, float]


# In the order to try them. An epilogue may need positive operands, as a batch norm's square root
# does, or much larger or smaller sums, as a quantiser's scale does. Sums that neither vanish in
# an i8 nor overflow it span a factor of ten, so the larger scales' squares lie closer than that.
_FACTOR_SCALES = (1, 15, 6, 2.5, 1 / 8)
RANGES = [Ranges(scale, others) for scale in _FACTOR_SCALES for others in ((-1, 1), (0.5, 1.5))]


def draw_buffers(
    contents: Contents, arguments: Sequence[Argument], ranges: Ranges, rng: np.random.Generator
) -> list[Array]:
    """What each buffer holds before the kernel runs."""
    factors = _arguments_behind(contents.root.operands[:2])
    # Factors of this size give sums near 1, which neither drown a bias nor overflow an exp.
    bound = ranges.factor_scale * math.sqrt(3) / contents.problem.nest.volume("k") ** 0.25
    buffers = []
    for position, argument in enumerate(arguments):
        is_factor = position in factors
        if argument.access is Access.WRITE:
            buffers.append(_poison(argument))
        elif argument.element_type in FLOAT_TYPES:
            buffers.append(_floats(argument, rng, *(-bound, bound) if is_factor else ranges.others))
        else:
            scale = ranges.factor_scale if is_factor else 1
            buffers.append(_integers(argument, rng, int(_USUAL_INTEGER * scale)))
    return buffers


def _arguments_behind(values: Sequence[ir.Value]) -> set[int]:
    positions = set()
    for value in values:
        if isinstance(value.owner, ir.Block):
            positions.add(ir.BlockArgument(value).arg_number)
        else:
            positions |= _arguments_behind(value.owner.operands)
    return positions


def _poison(argument: Argument) -> Array:
    poison = np.full(argument.elements * argument.element_bytes, POISON, np.uint8)
    return poison.view(BUFFER_TYPES[argument.element_type]).reshape(argument.shape)


def _floats(argument: Argument, rng: np.random.Generator, low: float, high: float) -> Array:
    values = rng.random(argument.shape, np.float32)
    values *= high - low
    values += low
    return np.asarray(values).astype(BUFFER_TYPES[argument.element_type], copy=False)


def _integers(argument: Argument, rng: np.random.Generator, limit: int) -> Array:
    dtype = BUFFER_TYPES[argument.element_type]
    return np.asarray(rng.integers(-limit, limit, argument.shape, dtype, endpoint=True))
