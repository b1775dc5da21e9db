"""Random inputs for a dispatch.

Sums near 1 neither drown a bias nor overflow an exp, and integer sums must not saturate.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.mlir import element_type
from candidates.mlir.indexing import operand_subscripts, reduced_loops
from candidates.problem import Attention
from candidates.problem.recognition import PRODUCTS
from tuner.device.workload import POISON
from tuner.program.dispatch import Case
from tuner.program.element_types import BUFFER_TYPES, FLOAT_TYPES, Array
from tuner.program.signature import Access, Argument, buffers_of, is_buffer, sizer_for
from tuner.program.sizing import Sizer
from tuner.program.slicing import Contents
from tuner.reference.provenance import arguments_behind
from tuner.reference.tolerance import summed_terms
from tuner.reference.views import Arrays

_MASK = 4  # among an attention's operands
_USUAL_INTEGER = 8
_QUERY_BOUND = 2  # scores then spread enough for a softmax to favour some keys
_I8_SUM = 48  # a typical one, which leaves most within an i8
_RESCALING = ("arith.mulf", "arith.divf", "arith.muli", "arith.divsi", "arith.shrsi", "math.fma")
_LAST_TERM_SHARE = 0.25  # of a typical sum
_LEAST_TERMS = 64  # in a shorter sum, some terms have that share anyway
_LARGEST = 127  # no type overflows
_SAMPLED = 4096


class Ranges(NamedTuple):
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
    sizer = sizer_for(contents.function, case.scalars)
    floats, integers = _limits(contents, case, ranges, summed_terms(contents.root, sizer))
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
            buffers[value] = _floats(argument, rng, *floats.get(value, ranges.others))
        else:
            buffers[value] = _integers(argument, rng, integers.get(value, _USUAL_INTEGER))
    if contents.kind in PRODUCTS:
        data = {key: buffers[key] for i, key in enumerate(buffers) if i not in case.index_limits}
        _stress_last_term(contents.root, sizer, data, rng)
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


def _limits(
    contents: Contents, case: Case, ranges: Ranges, terms: int
) -> tuple[dict[ir.Value, tuple[float, float]], dict[ir.Value, int]]:
    """For the buffers that need their own: a range if they hold floats, and a bound if integers."""
    if contents.kind not in (*PRODUCTS, Attention.kind):
        return {}, {}
    factors = set().union(*map(arguments_behind, contents.root.operands[:2]))
    # Factors within this bound give sums near 1.
    unit = _QUERY_BOUND if contents.kind == Attention.kind else math.sqrt(3) / terms**0.25
    bound, integer = ranges.factor_scale * unit, float(_USUAL_INTEGER)
    floats = dict.fromkeys(factors, (-bound, bound))
    outputs = {argument.element_type for argument in case.arguments if argument.is_output}
    if element_type(contents.root.results[0]) not in FLOAT_TYPES:
        if outputs == {"i8"} and not _may_rescale(contents):
            integer = min(max(math.sqrt(_I8_SUM) * unit, 1), integer)
        elif outputs <= {*FLOAT_TYPES} and (scales := _dequantising(contents, factors)):
            share = (unit / integer) ** (2 / len(scales))  # together, they bring sums back to 1
            floats |= dict.fromkeys(scales, (share, 2 * share))
    return floats, dict.fromkeys(factors, int(integer * ranges.factor_scale))


def _may_rescale(contents: Contents) -> bool:
    ops = mlir.nested_ops(contents.function)
    return any(op.name in _RESCALING and op.parent.operation != contents.root for op in ops)


def _dequantising(contents: Contents, factors: set[ir.Value]) -> set[ir.Value]:
    """The buffers that the sums are multiplied by."""
    found = set()
    for op in mlir.nested_ops(contents.function, "arith.mulf"):
        for sums, scale in itertools.permutations(map(arguments_behind, op.operands)):
            if sums & factors and not scale & factors:
                found |= set(filter(is_buffer, scale))
    return found


def _stress_last_term(
    root: ir.Operation, sizer: Sizer, buffers: Arrays, rng: np.random.Generator
) -> None:
    """Enlarges it in the smaller factor, as a long sum would hide a kernel that loses it."""
    terms, factors = summed_terms(root, sizer), list(_factors(root, sizer, buffers))
    if terms > _LEAST_TERMS and factors:
        factor, last = min(factors, key=lambda pair: pair[0].size)
        typical = math.sqrt(np.mean(factor.ravel()[:_SAMPLED].astype(float) ** 2))
        size = min(_LAST_TERM_SHARE * typical * math.sqrt(terms), _LARGEST)
        last[...] = rng.choice([-size, size], last.shape)


def _factors(root: ir.Operation, sizer: Sizer, buffers: Arrays) -> Iterator[tuple[Array, Array]]:
    """Each with a view of its last term. An image has none: any pixel ends some window."""
    summed = reduced_loops(root)
    for operand, axes in zip(root.operands[:2], operand_subscripts(root), strict=False):
        if any(len(axis) > 1 for axis in axes):
            continue
        shape, behind = sizer.shape(operand), arguments_behind(operand)
        last = tuple(slice(-1 if axis.keys() & summed else 0, None) for axis in axes)
        for value, buffer in buffers.items():
            if value in behind and buffer.size == math.prod(shape):
                yield buffer, buffer.reshape(shape)[last]
