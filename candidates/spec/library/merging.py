"""Makes one spec of several. Where entries overlap, the earlier stays."""

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from candidates.mlir.sequences import Pair
from candidates.spec.library import Library, Rule
from candidates.spec.library.linking import Linker, Overlap
from candidates.spec.library.precedence import by_precedence
from candidates.spec.text import VERSION_MARK, assemble, with_rewrite_entries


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
    marks = (each.operation.attributes for each in libraries)
    version = next((each[VERSION_MARK].value for each in marks if VERSION_MARK in each), None)
    text = assemble(header, linker.sections, configs, iree_version=version)
    text = with_rewrite_entries(text, [], rewrites)
    ir.Module.parse(text)  # which verifies it
    return Merged(text, tuple(places[rule] for rule in pairs), tuple(dropped))
