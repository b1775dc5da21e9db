"""One MLIR program that the user wants to be faster."""

from dataclasses import dataclass
from pathlib import Path

from tuner.shapes import Shape, dim_names, shape_module

# The name of each dynamic dimension that has one, by its argument and its axis.
DimNames = tuple[tuple[tuple[int, int | None], str], ...]


@dataclass(frozen=True)
class Source:
    name: str
    program: Path | str  # a file, or MLIR text
    shape: Shape | None = None  # what the program was generated from
    calls: int = 1
    in_suite: bool = False  # or in a shape file, and so skipped if it cannot be tuned
    dim_names: DimNames = ()
    note: str = ""  # what the user must do to get this program from their file
    file: str = ""  # a shape file, whose shapes are parts of one workload

    @staticmethod
    def of_shape(shape: Shape, calls: int = 1, in_suite: bool = False) -> "Source":
        return Source(str(shape), shape_module(shape), shape, calls, in_suite, dim_names(shape))

    @property
    def is_model(self) -> bool:
        """Whether it is a whole program of the user's, and not one made around a kernel."""
        return isinstance(self.program, Path)
