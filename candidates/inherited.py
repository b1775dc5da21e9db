"""Takes the entries of an existing spec over into one that is being written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iree.compiler import ir

from candidates import mlir
from candidates.sequences import ENTRY_POINT, Definition

_COMMENT = "Kept from the spec that this one started from."


class Rule(NamedTuple):
    """The names of an entry's two sequences."""

    matcher: str
    action: str


@dataclass(frozen=True)
class Inherited:
    rules: Sequence[Rule] = ()
    definitions: Sequence[Definition] = ()


def rules_of(spec: ir.Operation) -> list[Rule] | None:
    """None unless the spec has IREE's default form: an entry point with one `foreach_match`."""
    entry_point = _symbols(spec).get(ENTRY_POINT)
    if entry_point is None:
        return None
    *steps, _ = (each.operation for each in mlir.body(entry_point).operations)
    if not steps:
        return []
    if len(steps) > 1 or steps[0].name != "transform.foreach_match" or len(steps[0].operands) > 1:
        return None
    pairs = zip(steps[0].attributes["matchers"], steps[0].attributes["actions"], strict=True)
    return [Rule(matcher.value, action.value) for matcher, action in pairs]


def inherit(text: str, into: ir.Operation, own_rules: Sequence[Rule]) -> Inherited:
    """Copies to the insertion point what the spec's entries need, unless ours replace them."""
    start = ir.Module.parse(text)
    spec, own = start.operation, _symbols(into)
    theirs = _symbols(spec)
    replaced = {_condition(rule.matcher, own) for rule in own_rules}
    # A config can name a recipe where no renaming reaches. Equal names there mean equal recipes.
    clashes = [name for name in theirs if name in own and str(theirs[name]) != str(own[name])]
    rules = rules_of(spec) or []
    is_kept = [_condition(rule.matcher, theirs) not in replaced for rule in rules]
    for name in clashes:
        _rename(theirs[name], spec, taken={*own, *_symbols(spec)})

    theirs = _symbols(spec)
    rules = [rule for rule, kept in zip(rules_of(spec) or [], is_kept, strict=True) if kept]
    needed = set(_reachable([name for rule in rules for name in rule], theirs))
    matchers = {rule.matcher for rule in rules}
    definitions = [
        Definition(op.clone().operation, _COMMENT if name in matchers else "")
        for name, op in theirs.items()
        if name in needed and name not in own
    ]
    return Inherited(rules, definitions)


def _symbols(spec: ir.Operation) -> dict[str, ir.Operation]:
    ops = (each.operation for each in mlir.body(spec).operations)
    return {mlir.symbol_name(op): op for op in ops if "sym_name" in op.attributes}


def _rename(op: ir.Operation, spec: ir.Operation, taken: set[str]) -> None:
    old = new = mlir.symbol_name(op)
    while new in taken:
        new += "_kept"
    ir.SymbolTable.replace_all_symbol_uses(old, new, spec)
    ir.SymbolTable.set_symbol_name(op, new)


def _references(op: ir.Operation) -> list[str]:
    """The bindings cannot walk into the attributes of IREE that hold a symbol."""
    texts = (str(each.attributes[name]) for each in mlir.nested_ops(op) for name in each.attributes)
    found = (re.findall(r'@(?:"([^"]*)"|([\w$.]+))', text) for text in texts)
    return [quoted or bare for pairs in found for quoted, bare in pairs]


def _reachable(names: Sequence[str], symbols: dict[str, ir.Operation]) -> Iterator[str]:
    waiting, seen = list(names), set()
    while waiting:
        name = waiting.pop()
        if name in symbols and name not in seen:
            seen.add(name)
            waiting += _references(symbols[name])
            yield name


def _condition(matcher: str, symbols: dict[str, ir.Operation]) -> tuple[object, ...]:
    """What a matcher checks, without its name and the config that it returns."""
    steps: list[object] = []
    for op in mlir.nested_ops(symbols[matcher]):
        if op.name == "transform.include":
            steps.append(_condition(op.attributes["target"].value, symbols))
        elif not (op.name == "transform.param.constant" and "any_param" in str(op.result.type)):
            steps.append((op.name, *(str(op.attributes[name]) for name in op.attributes)))
    return tuple(steps)
