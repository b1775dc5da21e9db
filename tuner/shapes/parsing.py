"""Parses a shape of any kind."""

import re

from tuner.errors import InputError
from tuner.shapes.attention import parse_attention
from tuner.shapes.base import Shape
from tuner.shapes.conv import parse_conv
from tuner.shapes.gemm import parse_gemm
from tuner.shapes.words import MAX_TENSOR_ELEMENTS

_PARSERS = {"gemm": parse_gemm, "conv": parse_conv, "attention": parse_attention}
SHAPE_KINDS = tuple(_PARSERS)


def parse_shape(text: str) -> Shape:
    """Letter case, spaces and the order of options do not matter, except among epilogues."""
    kind, _, rest = text.lower().partition(":")
    sizes, *options = (part.strip() for part in re.split("[,;]", rest))
    try:
        shape = _PARSERS[kind.strip()](sizes, list(filter(None, options)))
        if max(tensor.elements for tensor in shape.tensors) > MAX_TENSOR_ELEMENTS:
            limit = f"a tensor may have {MAX_TENSOR_ELEMENTS:,} elements"
            raise ValueError(f"it is too large for memory: {limit}.")
    except ValueError as error:
        raise InputError(f"Bad shape '{text}': {error}") from error
    return shape
