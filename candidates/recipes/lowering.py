"""Turns a recipe into a config that names it, and reads it back.

A name is `FAMILY_LABEL_DIGEST`. Stores and specs hold these names, so the digest is of a text that
is spelt out in full: here, in `Recipe.released` and in `Family.spell_geometry`. That text looks
like Python, but no class or field gives it its words.
"""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir import attributes
from candidates.problem import Problem
from candidates.recipes.family import Family, Launch, Recipe
from candidates.recipes.geometry import Geometry
from candidates.recipes.mma_sync.attention.family import MMA_SYNC_ATTENTION
from candidates.recipes.mma_sync.product.family import MMA_SYNC_PRODUCT
from candidates.space import Knobs

AnyFamily = Family[Any, Any, Any]

FAMILIES: tuple[AnyFamily, ...] = (MMA_SYNC_PRODUCT, MMA_SYNC_ATTENTION)


@dataclass(frozen=True)
class Lowering:
    """A recipe for one geometry. Problems that differ only in their number of tiles share it."""

    family: AnyFamily
    recipe: Recipe
    geometry: Geometry

    @staticmethod
    def of(problem: Problem, recipe: Recipe) -> "Lowering":
        family = next(family for family in FAMILIES if isinstance(recipe, family.recipe))
        return Lowering(family, recipe, family.geometry(problem, recipe))

    @property
    def name(self) -> str:
        family, parts = self.family, (self.recipe, self.geometry)
        spelt = f"recipe={self.recipe.identity}, geometry={family.spell_geometry(*parts)}"
        digest = hashlib.sha256(f"({family.revision}, Lowering({spelt}))".encode()).hexdigest()
        return f"{family.name}_{family.label(*parts)}_{digest[:8]}"

    @property
    def launch(self) -> Launch:
        return self.family.launch(self.recipe)

    def config(self) -> ir.Attribute:
        threads, lanes, _ = self.launch
        return attributes.recipe_compilation_info(self.name, self.recipe.knobs, threads, lanes)


@mlir.context()
def recipe_knobs(config: str) -> Knobs | None:
    """None for a plain config."""
    return attributes.recipe_knobs(ir.Attribute.parse(config))


def recipe_in(config: str) -> Recipe | None:
    if (knobs := recipe_knobs(config)) is None:
        return None
    if (family := _family_in(config)) is None:
        raise UntunableError("its recipe is of a family that this iree-tune does not know")
    recipe: Recipe = family.recipe.of(knobs)
    return recipe


def is_written_for(problem: Problem, config: str) -> bool:
    """Whether a recipe's config is the one that its knobs give for this problem."""
    family = _family_in(config)
    recipe = recipe_in(config) if family and family.fits(problem) else None
    return recipe is not None and Lowering.of(problem, recipe).name in config


def _family_in(config: str) -> AnyFamily | None:
    symbol = re.search(r"@(\w+?)_\d+x\d", config)
    return next((family for family in FAMILIES if symbol and symbol[1] == family.name), None)
