"""Shapes: ops that the user names by their sizes, and the programs that are written for them."""

from tuner.shapes.attention import AttentionShape
from tuner.shapes.base import DYNAMIC, Shape
from tuner.shapes.conv import ConvShape
from tuner.shapes.gemm import GemmShape
from tuner.shapes.parsing import SHAPE_KINDS, parse_shape
from tuner.shapes.program import dim_names, shape_module
from tuner.shapes.support import for_target, why_unsupported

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
