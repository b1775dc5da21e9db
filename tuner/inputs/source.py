"""One MLIR program that the user wants to be faster."""

from dataclasses import dataclass
from pathlib import Path

from tuner.inputs.shape import Shape
from tuner.inputs.shape_ir import shape_module


@dataclass(frozen=True)
class Source:
    name: str
    program: Path | str  # a file, or MLIR text
    shape: Shape | None = None  # what the program was generated from
    calls: int = 1
    in_suite: bool = False

    @staticmethod
    def of_shape(shape: Shape, calls: int = 1, in_suite: bool = False) -> "Source":
        return Source(str(shape), shape_module(shape), shape, calls, in_suite)
