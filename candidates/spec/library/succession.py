"""What becomes of a spec's entries when another spec takes its place."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from candidates import mlir
from candidates.spec.library import Library, Rule
from candidates.spec.library.meaning import Meaning
from candidates.spec.library.symbols import Digests

_GENERATED_MATCHER = re.compile(r"match_\d+_")


class Fate(Enum):
    KEPT = auto()
    REPLACED = auto()  # by an entry that does something else to its ops
    DROPPED = auto()


@mlir.context()
def fates(old: str, new: str) -> list[tuple[str, Fate]]:
    """For each of the old entries, with its name. Every entry of both must have a matcher."""
    before, after, digests = Library.parse(old), Library.parse(new), Digests()
    successors = [Meaning(rule, digests) for rule in after.rules]
    return [(rule.name, _fate(rule, Meaning(rule, digests), successors)) for rule in before.rules]


def _fate(rule: Rule, meaning: Meaning, successors: Sequence[Meaning]) -> Fate:
    # A generated matcher stands for one op, so one that tests that op further is for the same op.
    is_for_one_op = _GENERATED_MATCHER.match(rule.name)
    for successor in successors:
        if successor.takes_all_of(meaning) or (is_for_one_op and meaning.takes_all_of(successor)):
            return Fate.KEPT if successor.is_same_as(meaning) else Fate.REPLACED
    return Fate.DROPPED
