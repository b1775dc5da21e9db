"""Holds the program that is generated for a shape to the shape's definition.

A kernel is checked against its dispatch's IR, so a wrong program would pass that check.
"""

import math
from dataclasses import replace

import numpy as np
from iree.compiler import ir

from candidates import mlir
from tuner.program.element_types import Array
from tuner.reference.definitions import definition, stored_type
from tuner.reference.interpreter import interpret_program
from tuner.reference.tolerance import epsilon
from tuner.shapes import DYNAMIC, AttentionShape, ConvShape, GemmShape, Shape
from tuner.shapes.base import Operand
from tuner.shapes.conv import Window
from tuner.shapes.precision import WIDE_FLOATS

_LARGEST_SIZES = (math.inf, 128, 32, 8, 2)
_MOST_ELEMENTS = 2**20
_MOST_FLOPS = 2**28
_DYNAMIC_SIZE = 5
_ROUNDINGS = 8


def reduced_shape(shape: Shape) -> Shape:
    """The shape itself if it is small, and otherwise a smaller one with all the same options."""
    for largest in _LARGEST_SIZES:
        found = _cut(shape, largest)
        elements = sum(tensor.elements for tensor in found.tensors)
        if found.flops <= _MOST_FLOPS and elements <= _MOST_ELEMENTS:
            break
    return found


@mlir.context()
def disagreement(shape: Shape, program: str) -> str | None:
    """How the result of a static shape's program differs from its definition, if it does."""
    arguments, module = draw_arguments(shape, np.random.default_rng(0)), ir.Module.parse(program)
    found = interpret_program(next(mlir.nested_ops(module.operation, "func.func")), arguments)
    return mismatch(shape, found, definition(shape, arguments))


def mismatch(shape: Shape, found: Array, defined: Array) -> str | None:
    if (found.shape, found.dtype) != (defined.shape, defined.dtype):
        return f"its result is {found.dtype}{found.shape}, not {defined.dtype}{defined.shape}"
    coarsest = max(map(epsilon, {shape.result.dtype, shape.dtype} & {*WIDE_FLOATS}), default=0)
    tolerance = coarsest and _ROUNDINGS * coarsest + 1e-4
    right = defined.astype(np.float64)
    allowed = tolerance * (np.abs(right) + math.sqrt(np.mean(right**2)))
    wrong = np.count_nonzero(~(np.abs(found.astype(np.float64) - right) <= allowed))
    return f"{wrong:,} of {right.size:,} elements differ" if wrong else None


def draw_arguments(shape: Shape, rng: np.random.Generator) -> list[Array]:
    """Sums stay near 1, or within an i8, so that every step shows in the result."""
    terms = max(shape.flops / 2 / shape.result.elements, 1)
    factor = 2 if isinstance(shape, AttentionShape) else math.sqrt(3) / terms**0.25
    bounds = dict.fromkeys(["lhs", "rhs", "gated", "chained", "query", "key"], factor)
    bounds["weight_scales"] = factor
    if shape.dtype == "i8":
        bounds |= dict.fromkeys(["row_scales", "scales"], factor)

    def draw(name: str, operand: Operand) -> Array:
        if name == "routing":
            return rng.integers(0, shape.arguments["lhs"].sizes[0], operand.sizes)
        if np.issubdtype(stored_type(operand.dtype), np.integer):
            return rng.integers(-2, 2, operand.sizes, endpoint=True)
        return rng.uniform(-1, 1, operand.sizes) * bounds.get(name, 1)

    named = shape.arguments.items()
    return [draw(name, operand).astype(stored_type(operand.dtype)) for name, operand in named]


def _cut(shape: Shape, largest: float) -> Shape:
    def cut(size: int) -> int:
        return _DYNAMIC_SIZE if size == DYNAMIC else int(min(size, largest))

    def sizes(*names: str) -> dict[str, int]:
        return {name: cut(getattr(shape, name)) for name in names}

    def cut_image(window: Window) -> int:
        """By whole strides, which leaves its far edge as it is."""
        return window.size - min(window.steps - cut(window.steps), _room(window)) * window.stride

    changes: dict[str, int | tuple[int, ...]]
    if isinstance(shape, GemmShape):
        changes = {**sizes("batch", "m", "n", "k", "routed", "chain")}
    elif isinstance(shape, ConvShape):
        groups, image = cut(shape.groups), tuple(map(cut_image, shape.windows))
        c, filters = (groups * cut(count // shape.groups) for count in (shape.c, shape.filters))
        changes = {**sizes("n"), "image": image, "groups": groups, "c": c, "filters": filters}
    else:
        assert isinstance(shape, AttentionShape)
        batch = cut(shape.batch // shape.group) * cut(shape.group)
        changes = {**sizes("queries", "keys", "head", "group"), "batch": batch}
    return replace(shape, **changes)  # type: ignore[arg-type]


def _room(window: Window) -> int:
    """The strides that an image can lose, and still hold a whole window."""
    return max(window.size - window.reach - 1, 0) // window.stride
