"""Makes one spec of several. Where entries overlap, the earlier stays.

Within a `foreach_match` the first match wins. A later `foreach_match` overwrites that config,
unless its matcher asks for an op that has none. A merge first puts all entries into one order.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from candidates.mlir.sequences import ENTRY_POINT, REWRITES_ENTRY_POINT, Pair
from candidates.spec.library import Library, Rule, symbols_of
from candidates.spec.library.meaning import Meaning
from candidates.spec.library.symbols import Digests, renamed
from candidates.spec.text import VERSION_MARK, assemble, section, with_rewrite_entries


def by_precedence(library: Library) -> list[Rule]:
    ordered, *later = library.rules_by_step or [[]]
    for rules in later:
        yielding = (rule for rule in rules if not rule.overwrites)
        ordered = [*(rule for rule in rules if rule.overwrites), *ordered, *yielding]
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


@dataclass(frozen=True)
class Overlap:
    """An entry that would never apply, as an earlier one takes every op that it matches."""

    earlier: Rule
    is_duplicate: bool  # and not a conflict, where the two do different things


class Linker:
    """An entry goes behind those that it has. A name that is taken gets a number."""

    def __init__(self) -> None:
        self.sections: list[str] = []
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
            text = renamed(mlir.printed(symbol), symbol, lambda used: self._link(library, used))
            self.sections.append(section(text, comment or library.comment_on(symbol)))
        return self._names[key]

    def _key(self, symbol: ir.Operation) -> tuple[str, str]:
        return mlir.symbol_name(symbol), self._digests.of(symbol)

    def _free_name(self, wanted: str) -> str:
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        name = next(
            itertools.filterfalse(self._taken.__contains__, itertools.chain([wanted], numbered))
        )
        self._taken.add(name)
        return name


@dataclass(frozen=True)
class Place:
    spec: int  # its position among those that are merged
    entry: str
    line: int


@dataclass(frozen=True)
class Dropped:
    place: Place
    kept: Place  # the entry that takes its ops
    is_duplicate: bool


@dataclass(frozen=True)
class Merged:
    text: str
    kept: tuple[Place, ...]
    dropped: tuple[Dropped, ...]


@mlir.context()
def merge(specs: Sequence[str], header: str) -> Merged:
    """Each spec's entries must have an order of precedence."""
    libraries, linker = list(map(Library.parse, specs)), Linker()
    places: dict[Rule, Place] = {}
    pairs: dict[Rule, Pair] = {}
    dropped = []
    for position, library in enumerate(libraries):
        for rule in by_precedence(library):
            places[rule] = Place(position, rule.name, rule.line)
            outcome = linker.add(library, rule)
            if isinstance(outcome, Overlap):
                dropped.append(Dropped(places[rule], places[outcome.earlier], outcome.is_duplicate))
            else:
                pairs[rule] = outcome
    configs = [pair for rule, pair in pairs.items() if not rule.is_rewrite]
    rewrites = [pair for rule, pair in pairs.items() if rule.is_rewrite]
    marks = (library.operation.attributes for library in libraries)
    version = next((mark[VERSION_MARK].value for mark in marks if VERSION_MARK in mark), None)
    text = assemble(header, linker.sections, configs, iree_version=version)
    text = with_rewrite_entries(text, [], rewrites)
    ir.Module.parse(text)  # which verifies it
    return Merged(text, tuple(places[rule] for rule in pairs), tuple(dropped))
