"""Recipes that copy with `cp.async` and multiply with `mma.sync`."""
