"""Finds the dispatches that a spec leaves to IREE's heuristics."""

from tuner.commands.check.findings import Uncovered
from tuner.commands.check.reach import Reach
from tuner.program.dispatch import Inventory


def uncovered(inventory: Inventory, reach: Reach) -> tuple[Uncovered, ...]:
    """By FLOPs or bytes, times calls, as `list` ranks them."""
    found = [*inventory.dispatches, *inventory.skipped]
    total = sum(each.cost for each in found)
    left = (Uncovered(e, e.cost / total) for e in found if e.cost and not reach.covers(e))
    return tuple(sorted(left, key=lambda each: -each.share))
