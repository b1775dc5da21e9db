"""Takes entries from any number of specs into one, with all that they refer to."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from candidates.mlir.sequences import ENTRY_POINT, REWRITES_ENTRY_POINT, Pair
from candidates.spec.library import Library, Rule, symbols_of
from candidates.spec.library.meaning import Meaning
from candidates.spec.library.symbols import Digests, renamed
from candidates.spec.text import Section


@dataclass(frozen=True)
class Overlap:
    """An entry that would never apply, as an earlier one takes every op that it matches."""

    earlier: Rule
    is_duplicate: bool  # and not a conflict, where the two do different things


class Linker:
    """An entry goes behind those that it has. A name that is taken gets a number."""

    def __init__(self) -> None:
        self.sections: list[Section] = []
        self._digests = Digests()
        self._taken = {ENTRY_POINT, REWRITES_ENTRY_POINT}
        self._names: dict[tuple[str, str], str] = {}  # by a symbol's own name and its digest
        self._meanings: dict[Rule, Meaning] = {}

    def reserve(self, module: ir.Operation, rules: Iterable[Rule]) -> None:
        """For a spec that is being written, whose definitions stand as they are."""
        for symbol in symbols_of(module):
            name = self._names[self._key(symbol)] = mlir.symbol_name(symbol)
            self._taken.add(name)
        self._meanings |= {rule: Meaning(rule, self._digests) for rule in rules}

    def add(self, library: Library, rule: Rule, comment: str = "") -> Pair | Overlap:
        """The names of its sequences, unless it is left out. It must have a matcher."""
        assert rule.matcher and rule.action
        meaning = Meaning(rule, self._digests)
        for earlier, theirs in self._meanings.items():
            if theirs.takes_all_of(meaning):
                return Overlap(earlier, theirs.is_same_as(meaning))
        self._meanings[rule] = meaning
        action = self._link(library, rule.action)
        return Pair(self._link(library, rule.matcher, comment), action)

    def _link(self, library: Library, symbol: ir.Operation, comment: str = "") -> str:
        key = self._key(symbol)
        if key not in self._names:
            self._names[key] = self._free_name(mlir.symbol_name(symbol))
            text = renamed(mlir.printed(symbol), symbol, lambda each: self._link(library, each))
            self.sections.append(Section(text, comment or library.comment_on(symbol)))
        return self._names[key]

    def _key(self, symbol: ir.Operation) -> tuple[str, str]:
        return mlir.symbol_name(symbol), self._digests.of(symbol)

    def _free_name(self, wanted: str) -> str:
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        name = next(e for e in itertools.chain([wanted], numbered) if e not in self._taken)
        self._taken.add(name)
        return name
