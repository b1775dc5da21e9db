"""Turns a recipe into a config that names it, and reads it back."""

import hashlib
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from candidates.mlir import attributes
from candidates.problem import Attention, Contraction, Problem
from candidates.recipes import steps
from candidates.recipes.attention.geometry import AttentionGeometry
from candidates.recipes.attention.recipe import AttentionRecipe
from candidates.recipes.geometry import Geometry
from candidates.recipes.recipe import WARP_SIZE, Recipe
from candidates.space import Order

# Raise it when the same recipe would give another kernel, so that stored trials are not reused.
REVISION = 3


@dataclass(frozen=True)
class Lowering:
    """A recipe for one geometry. Problems that differ only in their number of tiles share it."""

    recipe: Recipe | AttentionRecipe
    geometry: Geometry | AttentionGeometry

    @staticmethod
    def of(problem: Problem, recipe: Recipe | AttentionRecipe) -> "Lowering":
        if isinstance(recipe, Recipe):
            assert isinstance(problem, Contraction)
            return Lowering(recipe, Geometry.of(problem, recipe))
        assert isinstance(problem, Attention)
        return Lowering(recipe, AttentionGeometry.of(problem, recipe))

    @property
    def name(self) -> str:
        digest = hashlib.sha256(repr((REVISION, self)).encode()).hexdigest()
        unsigned = self.geometry.unsigned if isinstance(self.geometry, Geometry) else ()
        signs = "_" + "".join("u8" if each else "s8" for each in unsigned) if any(unsigned) else ""
        return f"recipe_{self.recipe.label}{signs}_{digest[:8]}"

    @property
    def steps(self) -> tuple[steps.Step, ...]:
        tile = steps.TILE_TRANSPOSED if self.recipe.order is Order.transposed else steps.TILE
        return tile, *steps.AFTER_MAIN_LOOP

    def config(self) -> ir.Attribute:
        recipe = self.recipe
        return attributes.recipe_compilation_info(
            self.name, recipe.knobs, recipe.threads, WARP_SIZE
        )


@mlir.context()
def recipe_in(config: str) -> Recipe | AttentionRecipe | None:
    knobs = attributes.recipe_knobs(ir.Attribute.parse(config))
    if knobs is None:
        return None
    return AttentionRecipe.of(knobs) if "queries" in knobs else Recipe.of(knobs)
