"""Reads any tuning spec, whoever wrote it: its entry points, its entries and its symbols.

A library's ops last as long as it does, and may be used only within `mlir.context`.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from candidates.mlir.sequences import (
    ENTRY_POINT,
    ENTRY_POINT_MARK,
    GUARD_MARK,
    REWRITES_ENTRY_POINT,
)

ANNOTATE, FOREACH_MATCH = "transform.annotate", "transform.foreach_match"
CONSTANT, INCLUDE, YIELD = "transform.param.constant", "transform.include", "transform.yield"
GUARD = "transform.iree.match.has_no_lowering_config"
COMPILATION_INFO = "compilation_info"
# The attributes that IREE reads from an op, or from its function.
SETTINGS = COMPILATION_INFO, "lowering_config", "translation_info", "decomposition_config"

_HARMLESS_STEPS = "transform.print", YIELD


@dataclass(frozen=True, eq=False)
class Rule:
    """One entry: a matcher with its action, or a setting that an entry point makes by itself."""

    step: ir.Operation  # of the entry point
    is_rewrite: bool
    matcher: ir.Operation | None = None
    action: ir.Operation | None = None

    @property
    def name(self) -> str:
        if self.matcher:
            return mlir.symbol_name(self.matcher)
        sequence = mlir.enclosing(self.step, "transform.named_sequence")
        return f"{mlir.symbol_name(sequence)}:{self.line}"

    @property
    def line(self) -> int:
        return mlir.line_of(self.matcher or self.step)

    @property
    def tests(self) -> list[ir.Operation]:
        """But for those of its guards."""
        return list(steps_of(self.matcher)) if self.matcher else []

    @property
    def guards(self) -> set[str]:
        includes = mlir.nested_ops(self.matcher, INCLUDE) if self.matcher else ()
        return set(filter(None, map(guard_kind, includes)))

    @property
    def effects(self) -> list[ir.Operation]:
        steps = steps_of(self.action) if self.action else [self.step]
        return [op for op in steps if op.name not in _HARMLESS_STEPS]

    @property
    def overwrites(self) -> bool:
        """Whether it also takes an op that an earlier step has configured."""
        return not self.is_rewrite and all(op.name != GUARD for op in self.tests)

    @property
    def annotations(self) -> list[str]:
        return [op.attributes["name"].value for op in self.effects if op.name == ANNOTATE]


class Library:
    def __init__(self, module: ir.Module, text: str = "") -> None:
        self._module, self._lines = module, text.split("\n")
        self.operation = module.operation

    @staticmethod
    def parse(text: str) -> "Library":
        return Library(ir.Module.parse(text), text)

    @property
    def marked_entry_points(self) -> list[ir.Operation]:
        """Those that IREE runs if it is given this as a tuning spec."""
        return [op for op in symbols_of(self.operation) if ENTRY_POINT_MARK in op.attributes]

    @property
    def entry_points(self) -> list[ir.Operation]:
        """Those, or else the one that IREE runs if it is given this as a transform library."""
        default = find_symbol(self.operation, ENTRY_POINT)
        return self.marked_entry_points or ([default] if default else [])

    @functools.cached_property
    def rules(self) -> list[Rule]:
        """In the order in which IREE tries them, and then the rewrites."""
        found = []
        for step, is_rewrite in self._steps():
            if step.name == FOREACH_MATCH:
                pairs = zip(step.attributes["matchers"], step.attributes["actions"], strict=True)
                sequences = ((resolve(step, a.value), resolve(step, b.value)) for a, b in pairs)
                found += [Rule(step, is_rewrite, *pair) for pair in sequences]
            elif step.name == ANNOTATE and step.attributes["name"].value in SETTINGS[:3]:
                found.append(Rule(step, is_rewrite))
        return found

    @property
    def rules_by_step(self) -> list[list[Rule]]:
        return [list(own) for _, own in itertools.groupby(self.rules, lambda rule: rule.step)]

    @property
    def roots(self) -> list[ir.Operation]:
        """The sequences that IREE itself calls."""
        return list(filter(None, [*self.entry_points, self._rewriting]))

    @property
    def first_other_step(self) -> ir.Operation | None:
        """What the entry points do beside trying entries."""
        steps = (step for step, _ in self._steps() if step.name not in _HARMLESS_STEPS)
        return next(itertools.filterfalse(_is_plain_match, steps), None)

    def comment_on(self, op: ir.Operation) -> str:
        """The comment lines right above it. MLIR keeps none, so they come from the text."""
        above = (line.strip() for line in reversed(self._lines[: max(mlir.line_of(op) - 1, 0)]))
        comment = itertools.takewhile(lambda line: line.startswith("//"), above)
        return "\n".join(line.removeprefix("//").strip() for line in reversed([*comment]))

    @property
    def _rewriting(self) -> ir.Operation | None:
        return find_symbol(self.operation, REWRITES_ENTRY_POINT)

    def _steps(self) -> Iterator[tuple[ir.Operation, bool]]:
        for sequence in self.entry_points:
            yield from ((step, False) for step in steps_of(sequence))
        if self._rewriting:
            yield from ((step, True) for step in steps_of(self._rewriting))


def steps_of(sequence: ir.Operation) -> Iterator[ir.Operation]:
    """Its ops at any depth, with those of each sequence that it includes in their place."""
    for op in mlir.nested_ops(sequence):
        if op.name != INCLUDE:
            yield op
        elif not guard_kind(op):
            yield from steps_of(included_by(op))


def guard_kind(include: ir.Operation) -> str | None:
    marks = included_by(include).attributes
    is_guard = GUARD_MARK in marks and not len(include.results)
    return str(marks[GUARD_MARK]).strip('"') if is_guard else None


def included_by(include: ir.Operation) -> ir.Operation:
    return resolve(include, include.attributes["target"].value)


def resolve(user: ir.Operation, path: str | Sequence[str]) -> ir.Operation:
    """The symbol that an op refers to. The verifier has seen that it exists."""
    found = mlir.enclosing(user, "builtin.module")
    for name in [path] if isinstance(path, str) else path:
        found = ir.SymbolTable(found)[name].operation
    return found


def find_symbol(module: ir.Operation, name: str) -> ir.Operation | None:
    table = ir.SymbolTable(module)
    return table[name].operation if name in table else None


def symbols_of(module: ir.Operation) -> list[ir.Operation]:
    return [op for op in mlir.body_ops(module) if "sym_name" in op.attributes]


def _is_plain_match(step: ir.Operation) -> bool:
    has_extras = len(step.operands) + len(step.results) > 2 or "restrict_root" in step.attributes
    return step.name == FOREACH_MATCH and not has_extras
