"""Turns a spec into one that configures nothing, and marks what each entry would do.

Only IREE can say what a matcher takes. The probe first tries every matcher by itself, and then all
of them in the spec's own order, so an entry that is shadowed differs from one that is dead.
"""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, transform

from candidates import mlir
from candidates.mlir import attributes
from candidates.mlir.sequences import DEFAULT_FORM_MARK, annotate, any_op, named_sequence
from candidates.spec.library import COMPILATION_INFO, FOREACH_MATCH, Library, Rule, resolve

_MATCHED, _CHOSEN = "iree_tune.matched.", "iree_tune.chosen."
# A dispatch has one config, so the last entry to set it is the one that counts.
_HOLDER = "iree_tune.holder"


@dataclass(frozen=True)
class Marks:
    """How often the entry at each position matched, and how often it applied."""

    matched: Counter[int]
    applied: Counter[int]


@mlir.context()
def probe_of(spec: str, positions: Collection[int]) -> str:
    """Of the entries at these positions. The others are left out."""
    library = Library.parse(spec)
    module, steps = library.operation, list[tuple[ir.Operation, dict[int, Rule]]]()
    for step, own in itertools.groupby(enumerate(library.rules), lambda pair: pair[1].step):
        steps.append((step, {position: rule for position, rule in own if position in positions}))
    if DEFAULT_FORM_MARK in module.attributes:  # which allows one foreach_match alone
        del module.attributes[DEFAULT_FORM_MARK]
    module.attributes["sym_name"] = ir.StringAttr.get("probe")
    for step, chosen in steps:
        with ir.InsertionPoint(step):
            (_probe_matches if step.name == FOREACH_MATCH else _probe_setting)(step, chosen)
        step.erase()
    for sequence in library.entry_points:  # IREE must not go on to configure the function
        with ir.InsertionPoint.at_block_begin(block := mlir.body(sequence)):
            annotate(block.arguments[0], "translation_info", attributes.lowered(1, 1))
    return str(module)


def read_marks(root: ir.Operation) -> Marks:
    marks = Marks(Counter(), Counter())
    for op in mlir.nested_ops(root):
        for name in op.attributes:
            if name.startswith(_MATCHED):
                marks.matched[int(name.removeprefix(_MATCHED))] += 1
            elif name.startswith(_CHOSEN):
                marks.applied[int(name.removeprefix(_CHOSEN))] += 1
            elif name == _HOLDER:
                marks.applied[op.attributes[name].value] += 1
    return Marks(marks.matched | marks.applied, marks.applied)


def _probe_matches(step: ir.Operation, rules: dict[int, Rule]) -> None:
    references = {resolve(step, name.value): name for name in step.attributes["matchers"]}
    root = step.operands[0]
    rounds = [({position: rule}, False) for position, rule in rules.items()]
    for tried, is_chosen in [*rounds, (rules, True)] if rules else ():
        copy = step.clone().operation
        copy.operands[0], root = root, copy.results[0]
        actions = [_build_action(*item, is_chosen) for item in tried.items()]
        copy.attributes["actions"] = ir.ArrayAttr.get(actions)
        matchers = [references[rule.matcher] for rule in tried.values()]
        copy.attributes["matchers"] = ir.ArrayAttr.get(matchers)
    step.results[0].replace_all_uses_with(root)


def _probe_setting(step: ir.Operation, rules: dict[int, Rule]) -> None:
    for (position, rule), is_chosen in itertools.product(rules.items(), (False, True)):
        _mark(step.operands[0], position, rule, is_chosen)


def _build_action(position: int, rule: Rule, is_chosen: bool) -> ir.Attribute:
    """One that takes what the rule's own action does, and only marks that."""
    assert rule.action
    name = f"{_CHOSEN if is_chosen else _MATCHED}{position}"
    inputs = rule.action.attributes["function_type"].value.inputs

    def mark(*arguments: ir.Value) -> None:
        if (op := _target_of(arguments)) is not None:
            _mark(op, position, rule, is_chosen)

    with ir.InsertionPoint(mlir.body(mlir.enclosing(rule.step, "builtin.module"))):
        named_sequence(name, mark, inputs)
    return ir.FlatSymbolRefAttr.get(name)


def _target_of(arguments: Collection[ir.Value]) -> ir.Value | None:
    """The op that an action is about: its first, or else the one that made its last values."""
    handles = (transform.AnyOpType, transform.OperationType)
    ops = [value for value in arguments if isinstance(value.type, handles)]
    values = [value for value in arguments if isinstance(value.type, transform.AnyValueType)]
    if ops or not values:
        return next(iter(ops), None)
    return transform.GetDefiningOp(any_op(), values[-1]).result


def _mark(op: ir.Value, position: int, rule: Rule, is_chosen: bool) -> None:
    """Marks go on the op's function: a matcher may compare attributes, and IREE rebuilds ops."""
    function = transform.GetParentOp(any_op(), op, isolated_from_above=True).result
    if not is_chosen:
        transform.AnnotateOp(function, f"{_MATCHED}{position}")
    elif rule.is_rewrite or COMPILATION_INFO not in rule.annotations:
        # A model's function has many ops, and those that are rewritten should be counted.
        transform.AnnotateOp(op if rule.is_rewrite else function, f"{_CHOSEN}{position}")
    else:
        annotate(function, _HOLDER, ir.IntegerAttr.get(ir.IndexType.get(), position))
        # A later matcher may ask whether the op has a config.
        nothing = attributes.gpu_lowering_config({}), attributes.lowered(1, 1)
        annotate(op, COMPILATION_INFO, iree_codegen.CompilationInfoAttr.get(*nothing))
