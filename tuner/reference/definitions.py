"""What each shape means, as a textbook has it. None of this reads or resembles its program."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tuner.program.element_types import BUFFER_TYPES, Array
from tuner.reference.scalars import erf
from tuner.reference.views import leading
from tuner.shapes import AttentionShape, ConvShape, GemmShape, Shape
from tuner.shapes.base import Operand
from tuner.shapes.conv import BACKWARD_DATA, FORWARD, Window
from tuner.shapes.precision import mlir_name
from tuner.shapes.product import GATE, ProductShape

_ACTIVATIONS: Mapping[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


def definition(shape: Shape, arguments: Sequence[Array]) -> Array:
    """The shape's result, in its own type. Dynamic sizes are those of the arguments."""
    return _MEANINGS[shape.kind](shape, _Arguments(shape, arguments))


def stored_type(dtype: str) -> Any:
    return BUFFER_TYPES[mlir_name(dtype)]


class _Arguments:
    """A shape's arguments by name, in a type that BLAS takes."""

    def __init__(self, shape: Shape, arrays: Sequence[Array]) -> None:
        self._operands = shape.arguments
        self._arrays = dict(zip(self._operands, arrays, strict=True))
        # f64 holds every sum of integer products that fits an i32.
        self.working_type = np.float64 if shape.dtype == "i8" else np.float32

    def __call__(self, name: str, *axes: str) -> Array:
        """With these axes in this order. One that it lacks has size 1."""
        has = self._operands[name].axes
        ordered = self._arrays[name].transpose([has.index(axis) for axis in axes if axis in has])
        lacking = tuple(position for position, axis in enumerate(axes) if axis not in has)
        return np.expand_dims(ordered, lacking).astype(self.working_type, copy=False)


def _gemm(shape: GemmShape, given: _Arguments) -> Array:
    if shape.routed:
        lhs = given("lhs", "tokens", "k")[given("routing", "batch", "m").astype(np.int64)]
    else:
        lhs = given("lhs", "batch", "m", "k")

    def times(name: str) -> Array:
        weights = given(name, "batch", "k", "n")
        if shape.has_i8_weights:
            weights = _rounded(weights * given("weight_scales", "batch", "k", "n"), shape.dtype)
        return np.asarray(lhs @ weights.astype(lhs.dtype, copy=False))

    axes = ["batch", "m", "n"]
    result = _fused(shape, times("rhs"), axes, given, functools.partial(times, "gated"))
    if shape.chain:
        result = _rounded(result, shape.dtype) @ given("chained", "batch", "n", "chain")
        axes[-1] = "chain"
    return _stored(result, axes, shape.result)


def _conv(shape: ConvShape, given: _Arguments) -> Array:
    """Each tap links pixels of the image to pixels of the output, through a matrix for each group.

    The backward passes are the adjoints: they sum over the same links, into another tensor.
    """
    names = [window.name for window in shape.windows]
    axes = {
        "image": ["g", "n", *names, "c"],
        "filter": [*(f"k{name}" for name in names), "g", "c", "f"],
        "output": ["g", "n", *(f"o{name}" for name in names), "f"],
    }
    lhs, rhs, wanted = shape.roles
    tensors = {lhs: given("lhs", *axes[lhs]), rhs: given("rhs", *axes[rhs])}
    sizes = shape.result.size_of | {"n": tensors[lhs].shape[1]}
    tensors[wanted] = np.zeros([sizes.get(axis, 1) for axis in axes[wanted]], given.working_type)
    for tap, pixels, outputs in _links(shape.windows):
        x, w, y = tensors["image"][pixels], tensors["filter"][tap], tensors["output"][outputs]
        if shape.direction == FORWARD:
            y += _product(_rows(x), w).reshape(y.shape)
        elif shape.direction == BACKWARD_DATA:
            x += _product(_rows(y), w.mT).reshape(x.shape)
        else:
            w += _product(_rows(x).mT, _rows(y))
    return _stored(_fused(shape, tensors[wanted], axes[wanted], given), axes[wanted], shape.result)


def _links(windows: Sequence[Window]) -> Iterator[tuple[Any, Any, Any]]:
    """Each tap, with the pixels that it reads and the outputs that it reads them for."""
    for links in itertools.product(*map(_links_along, windows)):
        tap, pixels, outputs = zip(*links, strict=True)
        yield tap, (..., *pixels, slice(None)), (..., *outputs, slice(None))


def _links_along(window: Window) -> Iterator[tuple[int, slice, slice]]:
    for tap in range(window.taps):
        pixels = np.arange(window.steps) * window.stride + tap * window.dilation - window.pad
        (outputs,) = np.nonzero((pixels >= 0) & (pixels < window.size))
        if outputs.size:
            first, last = outputs[0], outputs[-1]
            yield tap, slice(pixels[first], pixels[last] + 1, window.stride), slice(first, last + 1)


def _rows(pixels: Array) -> Array:
    """A matrix for each group, with a row for each pixel."""
    return np.ascontiguousarray(pixels).reshape(len(pixels), -1, pixels.shape[-1])


def _product(a: Array, b: Array) -> Array:
    """BLAS is slow where there is nothing to sum."""
    return np.asarray(a * b if a.shape[-1] == 1 else a @ np.ascontiguousarray(b))


def _attention(shape: AttentionShape, given: _Arguments) -> Array:
    axes = ["batch", "group", "queries", "head"]
    queries = given("query", *axes)
    keys, values = (given(name, "batch", "keys", "head") for name in ("key", "value"))
    mask: Array | float = given("mask", "queries", "keys") if shape.mask == "masked" else 0
    if shape.mask == "causal":
        mask = np.triu(np.full((queries.shape[2], keys.shape[1]), -np.inf, np.float32), 1)
    result = np.empty_like(queries)
    for batch, head in np.ndindex(queries.shape[:2]):
        scores = queries[batch, head] @ keys[batch].T / math.sqrt(shape.head) + mask
        weights = np.exp(scores - scores.max(1, keepdims=True))
        result[batch, head] = weights @ values[batch] / weights.sum(1, keepdims=True)
    return _stored(result, axes, shape.result)


def _fused(
    shape: ProductShape,
    x: Array,
    axes: Sequence[str],
    given: _Arguments,
    gated: Callable[[], Array | int] = lambda: 1,
) -> Array:
    for step in shape.epilogue:
        if step == "dequant":
            x = x * given("row_scales", *axes) * given("scales", *axes)
        elif step == GATE:
            x = _ACTIVATIONS["silu"](x) * gated()
        else:
            x = _ACTIVATIONS[step](x) if step in _ACTIVATIONS else x + given(step, *axes)
    return x


def _rounded(x: Array, dtype: str) -> Array:
    return x.astype(stored_type(dtype)).astype(x.dtype)


def _stored(x: Array, axes: Sequence[str], result: Operand) -> Array:
    ordered = leading(x, [axes.index(axis) for axis in result.axes])
    values = ordered.reshape(ordered.shape[: len(result.axes)])
    saturated = values.clip(-128, 127) if result.dtype == "i8" else values
    return saturated.astype(stored_type(result.dtype), order="C")


_MEANINGS: Mapping[str, Callable[[Any, _Arguments], Array]]
_MEANINGS = {"gemm": _gemm, "conv": _conv, "attention": _attention}
