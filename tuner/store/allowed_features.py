"""Holds a stored win to the options of the command that would use it."""

from candidates.allowed import Allowed
from candidates.recipes.lowering import recipe_in


def why_not_allowed(config: str, allowed: Allowed) -> str | None:
    recipe = recipe_in(config)
    if recipe is None:
        return None
    if not allowed.recipes:
        return "its win is a recipe; run `iree-tune tune --no-recipes` for a plain one"
    if recipe.precision > allowed.precision:
        return f"its win needs --allow-{recipe.precision.name}"
    return None
