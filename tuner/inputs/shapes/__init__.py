"""Shapes: ops that the user names by their sizes, and the programs that are written for them."""

from tuner.inputs.shapes.attention import AttentionShape
from tuner.inputs.shapes.base import DYNAMIC, Shape
from tuner.inputs.shapes.conv import ConvShape
from tuner.inputs.shapes.gemm import GemmShape
from tuner.inputs.shapes.parsing import SHAPE_KINDS, parse_shape
from tuner.inputs.shapes.program import dim_names, shape_module
from tuner.inputs.shapes.support import for_target, why_unsupported

__all__ = [
    "DYNAMIC",
    "SHAPE_KINDS",
    "AttentionShape",
    "ConvShape",
    "GemmShape",
    "Shape",
    "dim_names",
    "for_target",
    "parse_shape",
    "shape_module",
    "why_unsupported",
]
