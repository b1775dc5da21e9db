"""Writes matchers and configs as a tuning spec: a transform-dialect library."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from iree.compiler import ir, version
from iree.compiler.dialects import preprocessing_transform as matchers
from iree.compiler.dialects import transform

from candidates import mlir
from candidates.mlir import attributes
from candidates.mlir.sequences import (
    APPLIED_MARK,
    BODY_GUARD,
    GUARD_MARK,
    INPUTS_GUARD,
    LAYOUTS_MARK,
    UNUSUAL_MARK,
    Definition,
    Pair,
    annotate,
    include,
    named_sequence,
)
from candidates.problem import Attention, Contraction, Conv, Gemm, Outlined, Problem, pooled
from candidates.recipes import guards
from candidates.recipes.lowering import Lowering, recipe_in
from candidates.spec.library import Library, Rule
from candidates.spec.library.merging import Linker, by_precedence
from candidates.spec.text import SEQUENCES_MARK, VERSION_MARK, Section, assemble

_MATCHER_OPS = {Gemm.kind: matchers.MatchContractionOp, Conv.kind: matchers.MatchConvolutionOp}
_APPLY = "apply_config"
_KEPT = "Kept from the spec that this one started from."


@dataclass(frozen=True)
class SpecEntry:
    problem: Problem
    config: str
    comment: str = ""
    others: Sequence[Problem] = ()  # the equal problems that it is meant for too


@mlir.context()
def render_spec(entries: Sequence[SpecEntry], header: str = "", start: str | None = None) -> str:
    """`start` is another spec, whose entries are kept. They apply where none of these does."""
    module = ir.Module.create()
    recipes = ((entry.problem, recipe_in(entry.config)) for entry in entries)
    lowerings = [Lowering.of(problem, recipe) for problem, recipe in recipes if recipe]
    with ir.InsertionPoint(module.body):
        definitions, pairs = [Definition(_build_apply())], []
        for position, entry in enumerate(entries):
            pair, defined = _define_entry(f"{position}_{entry.problem.label}", entry)
            pairs.append(pair)
            definitions += defined
        shared = _define_recipes(lowerings) if lowerings else []
    module.operation.attributes[SEQUENCES_MARK] = ir.UnitAttr.get()
    module.operation.verify()
    kept, sections = _inherit(start, module.operation, pairs) if start else ([], [])
    return assemble(
        header,
        [*map(Section.of, definitions), *sections],
        [*pairs, *kept],
        list(map(Section.of, shared)),
        version.VERSION if lowerings or VERSION_MARK in (start or "") else None,
    )


def _inherit(
    start: str, module: ir.Operation, pairs: Sequence[Pair]
) -> tuple[list[Pair], list[Section]]:
    library, linker, own = Library.parse(start), Linker(), ir.SymbolTable(module)
    sequences = ([own[name].operation for name in pair] for pair in pairs)
    linker.reserve(module, [Rule(module, False, *each) for each in sequences])
    rules = (each for each in by_precedence(library) if not each.is_rewrite)
    outcomes = [linker.add(library, rule, _KEPT) for rule in rules]
    return [each for each in outcomes if isinstance(each, Pair)], linker.sections


def _define_recipes(lowerings: Sequence[Lowering]) -> list[Definition]:
    from candidates.recipes.definitions import define  # the GPU's dialects are slow to import

    return list(define(lowerings))


def _define_entry(name: str, entry: SpecEntry) -> tuple[Pair, list[Definition]]:
    problems, config = [entry.problem, *entry.others], ir.Attribute.parse(entry.config)
    problem = pooled(problems)
    is_recipe = attributes.recipe_knobs(config) is not None
    matcher, checks = f"match_{name}", dict[str, Callable[[ir.Value], None]]()
    if isinstance(problem, Contraction):
        checks[BODY_GUARD] = problem.body.require
    if is_recipe:
        checks[INPUTS_GUARD] = functools.partial(guards.require_inputs, problem=problem)
    definitions = [Definition(_build_matcher(matcher, problem, config, checks), entry.comment)]
    _say_what_it_is_for(definitions[0].op, problems)
    if isinstance(problem, Outlined):
        definitions.append(Definition(problem.outline.build_search(_search_name(matcher))))
    elif isinstance(problem, Gemm) and problem.strided_form:
        definitions.append(
            Definition(_build_test(_search_name(matcher), problem.strided_form.require))
        )
    definitions += [Definition(_build_guard(matcher, *each)) for each in checks.items()]

    marks = is_recipe and guards.has_slices_to_mark(problem)
    carried = attributes.DECOMPOSITION, attributes.OTHER_OPS
    if not (marks or any(attributes.config_entry(config, key) for key in carried)):
        return Pair(matcher, _APPLY), definitions
    pair = Pair(matcher, f"apply_{name}")
    return pair, [*definitions, Definition(_build_own_action(pair.action, problem, config, marks))]


def _say_what_it_is_for(matcher: ir.Operation, problems: Sequence[Problem]) -> None:
    """From this, a merge can tell whether a guarded entry leaves the other one any op."""
    first, layouts = problems[0], sorted({each.input_layout for each in problems})
    if isinstance(first, Contraction | Attention):
        matcher.attributes[LAYOUTS_MARK] = ir.StringAttr.get("; ".join(layouts))
    if isinstance(first, Contraction) and not first.body.is_plain_and_signed:
        matcher.attributes[UNUSUAL_MARK] = ir.UnitAttr.get()


def _search_name(matcher: str) -> str:
    return f"{matcher}_root"


def _guard_name(matcher: str, kind: str) -> str:
    return f"{matcher}_{kind}"


def _build_guard(matcher: str, kind: str, require: Callable[[ir.Value], None]) -> ir.Operation:
    test = _build_test(_guard_name(matcher, kind), require)
    test.attributes[GUARD_MARK] = ir.StringAttr.get(kind)
    return test


def _build_test(name: str, require: Callable[[ir.Value], None]) -> ir.Operation:
    """A matcher itself may hold only match ops, but what it includes may hold any."""
    sequence = named_sequence(name, [transform.AnyOpType.get()], [])
    with ir.InsertionPoint(sequence.body):
        require(sequence.bodyTarget)
        transform.YieldOp([])
    return sequence.operation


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


def _build_own_action(
    name: str, problem: Problem, config: ir.Attribute, marks_slices: bool
) -> ir.Operation:
    """An action that also puts in place what the config carries or needs for other ops."""
    sequence = _action(name)
    root = sequence.bodyTarget
    with ir.InsertionPoint(sequence.body):
        if marks_slices:
            guards.mark_slices(root, problem)
        if decomposition := attributes.config_entry(config, attributes.DECOMPOSITION):
            annotate(root, attributes.DECOMPOSITION, decomposition)
        for position, other in attributes.config_entry(config, attributes.OTHER_OPS) or ():
            assert isinstance(problem, Outlined)
            function = transform.GetParentOp(root.type, root, op_name="func.func").result
            annotate(problem.outline.find(function, position.value), "lowering_config", other)
        include(_APPLY, list(sequence.body.arguments), [])
        transform.YieldOp([])
    return sequence.operation


def _build_matcher(
    name: str, problem: Problem, config: ir.Attribute, guard_kinds: Iterable[str]
) -> ir.Operation:
    handle, parameter = transform.AnyOpType.get(), transform.AnyParamType.get()
    sequence = named_sequence(name, [handle], [handle, parameter])
    root = sequence.bodyTarget
    with ir.InsertionPoint(sequence.body):
        if isinstance(problem, Outlined):
            # Each dispatch has one of these, so the outline is looked for once.
            transform.MatchOperationNameOp(root, ["func.return"])
            (root,) = include(_search_name(name), [root], [handle])
        elif isinstance(problem, Gemm) and problem.strided_form:
            transform.MatchOperationNameOp(root, [problem.strided_form.name])
            include(_search_name(name), [root], [])
        else:
            _match_product(root, problem)
        for kind in guard_kinds:
            include(_guard_name(name, kind), [root], [])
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
