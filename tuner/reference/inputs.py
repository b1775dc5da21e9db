"""Random inputs for a dispatch."""

import numpy as np
from iree.compiler import ir

from candidates.mlir.indexing import operand_subscripts
from candidates.problem import Attention
from candidates.problem.recognition import PRODUCTS
from tuner.device.workload import POISON
from tuner.program.dispatch import Case
from tuner.program.element_types import BUFFER_TYPES, FLOAT_TYPES, Array
from tuner.program.signature import Access, Argument, buffers_of, is_buffer, sizer_for
from tuner.program.slicing import Contents
from tuner.reference.bounds import Ranges, bounds_for
from tuner.reference.last_term import stress_last_term
from tuner.reference.provenance import arguments_behind
from tuner.reference.tolerance import summed_terms

_MASK = 4  # among an attention's operands


def draw_buffers(
    contents: Contents, case: Case, ranges: Ranges, rng: np.random.Generator
) -> list[Array]:
    """What each buffer holds before the kernel runs."""
    sizer = sizer_for(contents.function, case.scalars)
    bounds = bounds_for(contents, case, ranges, summed_terms(contents.root, sizer))
    masks, buffers = _masks(contents), {}
    pairs = zip(buffers_of(contents.function), case.arguments, strict=True)
    for position, (value, argument) in enumerate(pairs):
        if argument.access is Access.WRITE:
            buffers[value] = _poison(argument)
        elif position in case.index_limits:
            buffers[value] = indices(argument, rng, case.index_limits[position])
        elif value in masks:
            buffers[value] = _mask(argument, rng, masks[value])
        elif argument.element_type in FLOAT_TYPES:
            buffers[value] = _floats(argument, rng, *bounds.of_floats(value))
        else:
            buffers[value] = _integers(argument, rng, bounds.of_integers(value))
    if contents.kind in PRODUCTS:
        data = {v: buffers[v] for i, v in enumerate(buffers) if i not in case.index_limits}
        stress_last_term(contents.root, sizer, data, rng)
    return list(buffers.values())


def indices(argument: Argument, rng: np.random.Generator, limit: int) -> Array:
    dtype = BUFFER_TYPES[argument.element_type]
    largest = 100 if argument.element_type in FLOAT_TYPES else 2 ** (8 * argument.element_bytes - 1)
    return np.asarray(rng.integers(0, min(limit, largest), argument.shape)).astype(dtype)


def _masks(contents: Contents) -> dict[ir.Value, int]:
    """The buffer that an attention takes as its mask, with its axis along the keys."""
    root = contents.root
    if contents.kind == Attention.kind and len(root.operands) - len(root.results) > _MASK:
        buffers = list(filter(is_buffer, arguments_behind(root.operands[_MASK])))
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
