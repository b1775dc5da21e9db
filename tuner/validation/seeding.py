"""Seeded weights and inputs, in ranges that keep a model's activations alive and finite."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import iree.runtime as rt
import numpy as np

from candidates.mlir import bit_width
from tuner.inputs.model_data import ParameterFile, as_argument, weight_bytes
from tuner.program.element_types import BUFFER_TYPES, FLOAT_TYPES, Array, Input
from tuner.program.invocation import InputForm, Weight

Bounds = tuple[float, float]  # the second is excluded

_POOL_SLACK = 2**16  # so that weights of one shape start at different places in their pool
_OFFSET = re.compile("bias|mean|beta")  # in the name of a vector that is added or subtracted
_OFFSETS = (-1 / 32, 1 / 32)  # any larger, and they drown what the inputs contribute


@dataclass(frozen=True)
class InputRanges:
    floats: Bounds = (-1, 1)
    quantized: Bounds = (-128, 128)  # integers of 8 and 16 bits
    # Other integers may be masks, lengths or divisors, for which 1 is the safest value.
    counts: Bounds = (1, 2)
    flags: Bounds = (1, 2)


@dataclass(frozen=True)
class WeightRanges:
    gain: float = 1  # of a matrix or a filter: the size of its result over that of its operand
    factors: Bounds = (0.75, 1.25)  # other vectors, such as scales and variances
    quantized: Bounds = (-128, 128)


def write_seeded_weights(
    weights: Sequence[Weight], seed: int, folder: Path, ranges: WeightRanges
) -> list[ParameterFile]:
    """Weights of one spread are windows of one pool, so billions of them take seconds."""
    rng, alike = np.random.default_rng(seed), defaultdict(list)
    for weight in weights:
        name = weight.element_type.removeprefix("complex<").removesuffix(">")  # as its parts
        alike[name, _bounds(name, weight, ranges)].append(weight)
    indices: dict[str, rt.ParameterIndex] = defaultdict(rt.ParameterIndex)
    for (name, bounds), members in alike.items():
        size = np.dtype(BUFFER_TYPES.get(name, np.int8)).itemsize
        pool = _uniform(name, bounds, [max(map(weight_bytes, members)) // size + _POOL_SLACK], rng)
        for weight in members:
            start = int(rng.integers(_POOL_SLACK)) * size
            window = pool.view(np.uint8)[start : start + weight_bytes(weight)]
            indices[weight.scope].add_buffer(weight.key, window)
    files = [(scope, folder / f"seeded_{i}.irpa") for i, scope in enumerate(indices)]
    for scope, path in files:
        indices[scope].create_archive_file(str(path))
    return files


def seeded_inputs(forms: Sequence[InputForm], seed: int, ranges: InputRanges) -> list[Input]:
    """Integers that index memory are valid indices."""
    rng = np.random.default_rng(seed)

    def draw(form: InputForm) -> Input:
        name, shape = form.element_type, form.shape
        if shape is None:
            return as_argument(form.value, form)
        if form.index_limit:
            indices = np.asarray(rng.integers(0, form.index_limit, shape))
            return indices.astype(BUFFER_TYPES.get(name, np.int8))
        if name in FLOAT_TYPES:
            return _striped(ranges.floats, shape, rng).astype(FLOAT_TYPES[name])
        bounds = {"i1": ranges.flags, "i8": ranges.quantized, "i16": ranges.quantized}
        return _uniform(name, bounds.get(name, ranges.counts), shape, rng)

    return list(map(draw, forms))


def _bounds(name: str, weight: Weight, ranges: WeightRanges) -> Bounds:
    if name not in FLOAT_TYPES:
        return ranges.quantized if 1 < bit_width(name) <= 16 else (0, 2)
    if sum(size > 1 for size in weight.shape) > 1:
        bound = ranges.gain * math.sqrt(3 / math.prod(weight.shape[1:]))
        return -bound, bound
    return _OFFSETS if _OFFSET.search(weight.key.lower()) else ranges.factors


def _striped(bounds: Bounds, shape: Sequence[int], rng: np.random.Generator) -> Array:
    """Noise with an offset for each row, channel and so on, as pooling averages mere noise away."""
    total = _uniform("f32", bounds, shape, rng)
    for axis in range(len(shape)):
        along = [size if dim == axis else 1 for dim, size in enumerate(shape)]
        total += _uniform("f32", bounds, along, rng) / len(shape)
    return np.asarray(total / 2 if shape else total)


def _uniform(name: str, bounds: Bounds, shape: Sequence[int], rng: np.random.Generator) -> Array:
    """A type that NumPy lacks gets bytes."""
    (low, high), dtype = bounds, BUFFER_TYPES.get(name, np.int8)
    if name not in FLOAT_TYPES:
        return np.asarray(rng.integers(int(low), int(high), shape, np.int8)).astype(dtype)
    values = rng.random(shape, np.float32) * np.float32(high - low) + np.float32(low)
    return np.asarray(values).astype(dtype)
