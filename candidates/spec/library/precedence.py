"""Puts the entries of all a spec's steps into one order, so that each op goes to the same entry.

Within a `foreach_match` the first match wins. A later one overwrites that config, unless its
matcher asks for an op that has none.
"""

import itertools

from candidates import mlir
from candidates.spec.library import Library, Rule


def by_precedence(library: Library) -> list[Rule]:
    ordered, *later = library.rules_by_step or [[]]
    for rules in later:
        yielding = (each for each in rules if not each.overwrites)
        ordered = [*(each for each in rules if each.overwrites), *ordered, *yielding]
    return ordered


def why_no_precedence(library: Library) -> str | None:
    """Why no single `foreach_match` does what this spec does, and the way forward."""
    if not library.entry_points:
        return (
            "it has no entry point. "
            "Name the sequence that holds its transform.foreach_match @__kernel_config."
        )
    if step := library.first_other_step:
        return (
            f"at line {mlir.line_of(step)}, its entry point runs {step.name}. "
            "Move that into a matcher or an action of transform.foreach_match."
        )
    for rules in library.rules_by_step[1:]:
        for first, second in itertools.pairwise(rules):
            if second.overwrites and not first.overwrites:
                return (
                    f"{second.name} (line {second.line}) overwrites the configs of an earlier "
                    f"transform.foreach_match, and {first.name} before it does not. "
                    "Put its entries into one transform.foreach_match, in the order that you want."
                )
    return None
