"""Writes matchers and configs as a tuning spec: a transform-dialect library."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir, version
from iree.compiler.dialects import preprocessing_transform as matchers
from iree.compiler.dialects import transform

from candidates import attributes, mlir
from candidates.inherited import Inherited, Rule, inherit
from candidates.problem import Conv, Gemm, Outlined, Problem
from candidates.recipes.lowering import Lowering, recipe_in
from candidates.sequences import (
    APPLIED_MARK,
    ENTRY_POINT,
    Definition,
    annotate,
    include,
    named_sequence,
)

_MATCHER_OPS = {Gemm.kind: matchers.MatchContractionOp, Conv.kind: matchers.MatchConvolutionOp}
_APPLY = "apply_config"
# Recipes name passes and ops of one IREE, so a spec that has any says which.
_VERSION_MARK = "iree_tune.iree_version"


@dataclass(frozen=True)
class SpecEntry:
    problem: Problem
    config: str
    comment: str = ""


@mlir.context()
def render_spec(entries: Sequence[SpecEntry], header: str = "", start: str | None = None) -> str:
    """`start` is another spec, whose entries are kept. They apply where none of these does."""
    module = ir.Module.create()
    recipes = ((entry.problem, recipe_in(entry.config)) for entry in entries)
    lowerings = [Lowering.of(problem, recipe) for problem, recipe in recipes if recipe]
    with ir.InsertionPoint(module.body):
        definitions, rules = [Definition(_build_apply())], []
        for position, entry in enumerate(entries):
            rule, defined = _define_entry(f"{position}_{entry.problem.label}", entry)
            rules.append(rule)
            definitions += defined
        shared = _define_recipes(lowerings) if lowerings else []
        kept = inherit(start, module.operation, rules) if start else Inherited()
        rules += kept.rules
        definitions += [*kept.definitions, Definition(_build_entry_point(rules)), *shared]
    marks = ["transform.with_named_sequence"]
    if rules:  # IREE rejects this mark on an entry point that matches nothing
        marks.insert(0, "iree_codegen.tuning_spec_with_default_entrypoint")
    for name in marks:
        module.operation.attributes[name] = ir.UnitAttr.get()
    module.operation.verify()
    if lowerings or _VERSION_MARK in (start or ""):
        marks.append(f"{_VERSION_MARK} = {ir.StringAttr.get(version.VERSION)}")

    # MLIR's printer has no comments, so the definitions are printed one by one.
    sequences = (_comment(each.comment) + _printed(each.op) for each in definitions)
    body = textwrap.indent("\n\n".join(sequences), "  ")
    return f"{_comment(header)}module attributes {{{', '.join(marks)}}} {{\n{body}\n}}\n"


def _define_recipes(lowerings: Sequence[Lowering]) -> list[Definition]:
    from candidates.recipes.definitions import define  # the GPU's dialects are slow to import

    return list(define(lowerings))


def _printed(op: ir.Operation) -> str:
    text = op.get_asm(use_local_scope=True, assume_verified=True, use_name_loc_as_prefix=True)
    return str(text).rstrip()


def _comment(text: str) -> str:
    # A NUL or another control character in a user's file name must not end the comment.
    lines = ("".join(c if c.isprintable() else "?" for c in line) for line in text.split("\n"))
    return "".join(f"// {line}\n" for line in lines) if text else ""


def _define_entry(name: str, entry: SpecEntry) -> tuple[Rule, list[Definition]]:
    problem, config = entry.problem, ir.Attribute.parse(entry.config)
    rule = Rule(f"match_{name}", _APPLY)
    definitions = [Definition(_build_matcher(rule.matcher, problem, config), entry.comment)]
    if isinstance(problem, Outlined):
        definitions.append(Definition(problem.outline.build_search(_search_name(rule.matcher))))
        carried = attributes.DECOMPOSITION, attributes.OTHER_OPS
        if any(attributes.config_entry(config, key) for key in carried):
            rule = Rule(rule.matcher, f"apply_{name}")
            definitions.append(Definition(_build_unpacking(rule.action, problem, config)))
    return rule, definitions


def _search_name(matcher: str) -> str:
    return f"{matcher}_root"


def _action(name: str) -> transform.NamedSequenceOp:
    return named_sequence(name, [transform.AnyOpType.get(), transform.AnyParamType.get()], [])


def _build_apply() -> ir.Operation:
    sequence = _action(_APPLY)
    op, config = sequence.body.arguments
    with ir.InsertionPoint(sequence.body):
        transform.AnnotateOp(op, "compilation_info", param=config)
        transform.AnnotateOp(op, APPLIED_MARK)
        transform.YieldOp([])
    return sequence.operation


def _build_unpacking(name: str, problem: Outlined, config: ir.Attribute) -> ir.Operation:
    """An action that also puts in place what the config carries for attention or other ops."""
    sequence = _action(name)
    root = sequence.bodyTarget
    with ir.InsertionPoint(sequence.body):
        if decomposition := attributes.config_entry(config, attributes.DECOMPOSITION):
            annotate(root, attributes.DECOMPOSITION, decomposition)
        for position, other in attributes.config_entry(config, attributes.OTHER_OPS) or ():
            function = transform.GetParentOp(root.type, root, op_name="func.func").result
            annotate(problem.outline.find(function, position.value), "lowering_config", other)
        include(_APPLY, list(sequence.body.arguments), [])
        transform.YieldOp([])
    return sequence.operation


def _build_matcher(name: str, problem: Problem, config: ir.Attribute) -> ir.Operation:
    handle, parameter = transform.AnyOpType.get(), transform.AnyParamType.get()
    sequence = named_sequence(name, [handle], [handle, parameter])
    root = sequence.bodyTarget
    with ir.InsertionPoint(sequence.body):
        if isinstance(problem, Outlined):
            # Each dispatch has one of these, so the outline is looked for once.
            transform.MatchOperationNameOp(root, ["func.return"])
            (root,) = include(_search_name(name), [root], [handle])
        else:
            _match_product(root, problem)
        transform.YieldOp([root, transform.ParamConstantOp(parameter, config).result])
    return sequence.operation


def _match_product(op: ir.Value, problem: Problem) -> None:
    types = problem.types
    match = _MATCHER_OPS[problem.kind](
        op,
        *(ir.Type.parse(name) for name in (types.lhs, types.rhs, types.accumulator)),
        indexing_maps=[item.value for item in ir.Attribute.parse(problem.indexing_maps)],
    )
    # A convolution's further results (strides, dilations) follow from its maps.
    # A dynamic size goes as MLIR's own number for it. IREE's -1 would match static sizes too.
    for found, expected in zip(match.results, problem.matched_sizes, strict=False):
        matchers.MatchDimsEqualOp(found, list(expected))


def _build_entry_point(rules: Sequence[Rule]) -> ir.Operation:
    handle = transform.AnyOpType.get()
    sequence = named_sequence(ENTRY_POINT, [handle], [handle], effect="consumed")
    sequence.attributes["iree_codegen.tuning_spec_entrypoint"] = ir.UnitAttr.get()
    result = sequence.bodyTarget
    with ir.InsertionPoint(sequence.body):
        if rules:
            names, actions = (
                ir.ArrayAttr.get(list(map(ir.FlatSymbolRefAttr.get, column)))
                for column in zip(*rules, strict=True)
            )
            result = transform.ForeachMatchOp(handle, [], result, [], names, actions).updated
        transform.YieldOp([result])
    return sequence.operation
