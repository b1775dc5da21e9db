"""What an entry asks of an op and what it then does, apart from how the spec spells that."""

import functools
import re
from collections.abc import Hashable, Sequence
from enum import Enum, auto

from iree.compiler import ir

from candidates import mlir
from candidates.mlir.sequences import BODY_GUARD, INPUTS_GUARD, LAYOUTS_MARK, UNUSUAL_MARK
from candidates.spec.library import (
    ANNOTATE,
    CONSTANT,
    GUARD,
    INCLUDE,
    SETTINGS,
    Library,
    Rule,
    guard_kind,
    included_by,
)
from candidates.spec.library.symbols import Digests, renamed

# An op with its attributes and, in place of its operands, the terms that made them.
Term = Hashable

_GENERATED_MATCHER = re.compile(r"match_\d+_")


class Meaning:
    def __init__(self, rule: Rule, digests: Digests) -> None:
        assert rule.matcher and rule.action
        self._action, self._digests, self._is_rewrite = rule.action, digests, rule.is_rewrite
        self._marks = {name: str(rule.matcher.attributes[name]) for name in rule.matcher.attributes}
        tests: list[Term] = []
        self._guards: dict[str, list[Term]] = {}
        self._yielded = self._evaluate(mlir.body(rule.matcher), ["candidate"], {}, tests)
        self._tests = frozenset(tests)

    def takes_all_of(self, later: "Meaning") -> bool:
        """Whether it is sure to match every op that the other is meant for.

        An entry that does not say is taken to be for the usual body, and for this one's layout.
        """
        body = self._guards.get(BODY_GUARD)
        usual = None if UNUSUAL_MARK in self._marks else body
        layouts = self._marks.get(LAYOUTS_MARK)
        return (
            self._is_rewrite == later._is_rewrite
            and self._tests <= later._tests
            and (body is None or later._guards.get(BODY_GUARD, usual) == body)
            and (
                INPUTS_GUARD not in self._guards
                or later._marks.get(LAYOUTS_MARK, layouts) == layouts
            )
        )

    def is_same_as(self, other: "Meaning") -> bool:
        return self._effects == other._effects

    @functools.cached_property
    def _effects(self) -> list[Term]:
        effects: list[Term] = []
        self._evaluate(mlir.body(self._action), self._yielded, {}, effects)
        return effects

    def _evaluate(
        self,
        block: ir.Block,
        arguments: Sequence[Term],
        values: dict[ir.Value, Term],
        steps: list[Term],
    ) -> list[Term]:
        """Adds the block's steps to `steps`, and returns what it yields."""
        values.update(zip(block.arguments, arguments, strict=False))
        operands: list[Term] = []
        for op in mlir.ops_in(block):
            operands = [values[operand] for operand in op.operands]
            if op.name == INCLUDE:
                own = self._guards.setdefault(kind, []) if (kind := guard_kind(op)) else steps
                results = self._evaluate(mlir.body(included_by(op)), operands, {}, own)
            else:
                term = op.name, self._attributes(op), tuple(operands), self._regions(op, values)
                results = [(term, position) for position in range(len(op.results))]
                steps += [] if _is_idle(op) else [term]
            values.update(zip(op.results, results, strict=True))
        return operands

    def _attributes(self, op: ir.Operation) -> Term:
        texts = ((name, str(op.attributes[name])) for name in op.attributes)
        return frozenset((name, renamed(text, op, self._digests.of)) for name, text in texts)

    def _regions(self, op: ir.Operation, values: dict[ir.Value, Term]) -> Term:
        steps: list[Term] = []
        for block in (block for region in op.regions for block in region.blocks):
            arguments = [(op.name, i, str(value.type)) for i, value in enumerate(block.arguments)]
            steps += [*arguments, *self._evaluate(block, arguments, values, steps)]
        return tuple(steps)


def _is_idle(op: ir.Operation) -> bool:
    """Some tuners write these and others do not, to the same effect."""
    if op.name == ANNOTATE:
        return op.attributes["name"].value not in SETTINGS and len(op.operands) == 1
    if op.name == "transform.iree.match.dims_equal":
        # Indexing maps already say which kinds of dimension an op lacks.
        sizes = op.operands[0]
        has_maps = isinstance(sizes, ir.OpResult) and "indexing_maps" in sizes.owner.attributes
        return has_maps and not len(op.attributes["expected_values"])
    return op.name in (CONSTANT, GUARD, "transform.print", "transform.yield")


class EntryChange(Enum):
    KEPT = auto()
    REPLACED = auto()  # by an entry that does something else to its ops
    DROPPED = auto()


@mlir.context()
def entry_changes(old: str, new: str) -> list[tuple[str, EntryChange]]:
    """For each of the old entries, with its name. Every entry of both must have a matcher."""
    before, after, digests = Library.parse(old), Library.parse(new), Digests()
    successors = [Meaning(rule, digests) for rule in after.rules]
    return [(rule.name, _change(rule, Meaning(rule, digests), successors)) for rule in before.rules]


def _change(rule: Rule, meaning: Meaning, successors: Sequence[Meaning]) -> EntryChange:
    # A generated matcher stands for one op, so one that tests that op further is for the same op.
    is_for_one_op = _GENERATED_MATCHER.match(rule.name)
    for successor in successors:
        if successor.takes_all_of(meaning) or (is_for_one_op and meaning.takes_all_of(successor)):
            return EntryChange.KEPT if successor.is_same_as(meaning) else EntryChange.REPLACED
    return EntryChange.DROPPED
