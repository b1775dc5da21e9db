"""What the user lets a spec do, beyond choosing among IREE's own pipelines.

`--help` imports this module, so it imports neither IREE nor NumPy.
"""

from dataclasses import dataclass
from enum import IntEnum


class Precision(IntEnum):
    """How operands reach the tensor cores, which take f32 only as TF32. The last is coarsest."""

    native = 0
    tf32x3 = 1
    tf32 = 2


@dataclass(frozen=True)
class Allowed:
    recipes: bool = True
    precision: Precision = Precision.native  # the coarsest for f32 operands
    slow_pipelines: bool = False  # scalar ones beside the matrix cores, as where those are wrong
