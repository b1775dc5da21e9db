"""Random inputs for a dispatch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from iree.compiler import ir

from candidates.indexing import operand_subscripts
from candidates.problem import Attention
from candidates.recognition import PRODUCTS
from tuner.device.workload import POISON
from tuner.dispatch import Case
from tuner.element_types import BUFFER_TYPES, FLOAT_TYPES, Array
from tuner.reference.tolerance import summed_terms
from tuner.signature import Access, Argument, buffers_of, is_buffer, sizer_for
from tuner.slicing import Contents

_USUAL_INTEGER = 8
_QUERY_BOUND = 2  # scores then spread enough for a softmax to favour some keys
_MASK = 4  # among an attention's operands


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
    contents: Contents, case: Case, ranges: Ranges, rng: np.random.Generator
) -> list[Array]:
    """What each buffer holds before the kernel runs."""
    function, root = contents.function, contents.root
    has_factors = contents.kind in (*PRODUCTS, Attention.kind)
    factors = _arguments_behind(root.operands[:2]) if has_factors else set()
    # Factors of this size give sums near 1, which neither drown a bias nor overflow an exp.
    terms = summed_terms(root, sizer_for(function, case.scalars))
    usual = _QUERY_BOUND if contents.kind == Attention.kind else math.sqrt(3) / terms**0.25
    bound, masks = ranges.factor_scale * usual, _masks(contents)
    buffers = []
    for position, (value, argument) in enumerate(
        zip(buffers_of(function), case.arguments, strict=True)
    ):
        is_factor = value in factors
        if argument.access is Access.WRITE:
            buffers.append(_poison(argument))
        elif position in case.index_limits:
            buffers.append(indices(argument, rng, case.index_limits[position]))
        elif value in masks:
            buffers.append(_mask(argument, rng, masks[value]))
        elif argument.element_type in FLOAT_TYPES:
            buffers.append(_floats(argument, rng, *(-bound, bound) if is_factor else ranges.others))
        else:
            scale = ranges.factor_scale if is_factor else 1
            buffers.append(_integers(argument, rng, int(_USUAL_INTEGER * scale)))
    return buffers


def indices(argument: Argument, rng: np.random.Generator, limit: int) -> Array:
    dtype = BUFFER_TYPES[argument.element_type]
    largest = 100 if argument.element_type in FLOAT_TYPES else 2 ** (8 * argument.element_bytes - 1)
    return np.asarray(rng.integers(0, min(limit, largest), argument.shape)).astype(dtype)


def _arguments_behind(values: Sequence[ir.Value]) -> set[ir.Value]:
    found = set()
    for value in values:
        found |= (
            {value}
            if isinstance(value.owner, ir.Block)
            else _arguments_behind(value.owner.operands)
        )
    return found


def _masks(contents: Contents) -> dict[ir.Value, int]:
    """The buffer that an attention takes as its mask, with its axis along the keys."""
    root = contents.root
    if contents.kind == Attention.kind and len(root.operands) - len(root.results) > _MASK:
        buffers = list(filter(is_buffer, _arguments_behind([root.operands[_MASK]])))
        query, *_, mask = operand_subscripts(root)[: _MASK + 1]
        axes = [position for position, axis in enumerate(mask) if axis and axis not in query]
        if len(buffers) == 1 and axes and len(Argument.of(buffers[0].type).shape) == len(mask):
            return {buffers[0]: axes[-1]}
    return {}


def _mask(argument: Argument, rng: np.random.Generator, key_axis: int) -> Array:
    """It hides a quarter of the keys, but never the last: a row with none has no result."""
    is_kept = rng.integers(0, 4, argument.shape, np.uint8) > 0
    np.moveaxis(is_kept, key_axis, 0)[-1] = True
    if argument.element_type not in FLOAT_TYPES:
        return is_kept.astype(BUFFER_TYPES[argument.element_type])
    added = _floats(argument, rng, -1, 1)
    added[~is_kept] = -np.inf
    return added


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
    low, high = (0, 1) if argument.element_type == "i1" else (-limit, limit)
    return np.asarray(rng.integers(low, high, argument.shape, dtype, endpoint=True))
