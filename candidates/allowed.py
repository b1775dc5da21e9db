"""What the user lets a spec do, beyond choosing among IREE's own pipelines."""

from dataclasses import dataclass

from candidates.recipes.recipe import Precision


@dataclass(frozen=True)
class Allowed:
    recipes: bool = True
    precision: Precision = Precision.native  # the coarsest for f32 operands
    slow_pipelines: bool = False  # scalar ones beside the matrix cores, as where those are wrong
