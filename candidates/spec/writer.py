"""Writes matchers and configs as a tuning spec: a transform-dialect library."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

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
    any_op,
    function_of,
    include,
    named_sequence,
)
from candidates.problem import (
    Attention,
    Contraction,
    Conv,
    Gemm,
    Outlined,
    Problem,
    with_all_slices,
)
from candidates.recipes import guards
from candidates.recipes.definitions import define
from candidates.recipes.lowering import Lowering, recipe_in
from candidates.spec.library import Library, Rule
from candidates.spec.library.merging import Linker, by_precedence
from candidates.spec.text import SEQUENCES_MARK, VERSION_MARK, assemble, section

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
        definitions, pairs = [_define_action(_APPLY, _apply_config)], []
        for position, entry in enumerate(entries):
            pair, defined = _define_entry(f"{position}_{entry.problem.label}", entry)
            pairs.append(pair)
            definitions += defined
        shared = list(define(lowerings)) if lowerings else []
    module.operation.attributes[SEQUENCES_MARK] = attributes.flag()
    module.operation.verify()
    kept, sections = _inherit(start, module.operation, pairs) if start else ([], [])
    own, appendix = (
        [section(mlir.printed(op), comment) for op, comment in part]
        for part in (definitions, shared)
    )
    iree = version.VERSION if lowerings or VERSION_MARK in (start or "") else None
    return assemble(header, [*own, *sections], [*pairs, *kept], appendix, iree)


def _inherit(
    start: str, module: ir.Operation, pairs: Sequence[Pair]
) -> tuple[list[Pair], list[str]]:
    library, linker, own = Library.parse(start), Linker(), ir.SymbolTable(module)
    sequences = ([own[name].operation for name in pair] for pair in pairs)
    linker.reserve(module, [Rule(module, False, *pair) for pair in sequences])
    rules = (rule for rule in by_precedence(library) if not rule.is_rewrite)
    outcomes = [linker.add(library, rule, _KEPT) for rule in rules]
    return [outcome for outcome in outcomes if isinstance(outcome, Pair)], linker.sections


def _define_entry(name: str, entry: SpecEntry) -> tuple[Pair, list[Definition]]:
    problems, config = [entry.problem, *entry.others], ir.Attribute.parse(entry.config)
    problem, is_recipe = with_all_slices(problems), attributes.recipe_knobs(config) is not None
    matcher, *included = _build_matcher(f"match_{name}", problem, config, is_recipe)
    # From these marks, a merge can tell whether a guarded entry leaves the other one any op.
    if isinstance(problem, Contraction | Attention):
        layouts = sorted({problem.input_layout for problem in problems})
        matcher.attributes[LAYOUTS_MARK] = ir.StringAttr.get("; ".join(layouts))
    if isinstance(problem, Contraction) and not problem.body.is_plain_and_signed:
        matcher.attributes[UNUSUAL_MARK] = attributes.flag()
    definitions = [Definition(matcher, entry.comment), *map(Definition, included)]

    marks_slices = is_recipe and guards.has_slices_to_mark(problem)
    decomposition = attributes.config_entry(config, attributes.DECOMPOSITION)
    other_ops = attributes.config_entry(config, attributes.OTHER_OPS)

    def apply(root: ir.Value, parameter: ir.Value) -> None:
        """It also puts in place what the config carries or needs for other ops."""
        if marks_slices:
            guards.mark_slices(root, problem)
        if decomposition:
            annotate(root, attributes.DECOMPOSITION, decomposition)
        for position, other in other_ops or ():
            assert isinstance(problem, Outlined)
            op = problem.outline.handle_of(function_of(root), position.value)
            annotate(op, "lowering_config", other)
        include(_APPLY, [root, parameter], [])

    action = _APPLY
    if marks_slices or decomposition or other_ops:
        definitions.append(_define_action(action := f"apply_{name}", apply))
    return Pair(mlir.symbol_name(matcher), action), definitions


def _define_action(name: str, body: Callable[[ir.Value, ir.Value], None]) -> Definition:
    return Definition(named_sequence(name, body, [any_op(), transform.AnyParamType.get()]))


def _apply_config(op: ir.Value, config: ir.Value) -> None:
    transform.AnnotateOp(op, "compilation_info", param=config)
    transform.AnnotateOp(op, APPLIED_MARK)


def _build_matcher(
    name: str, problem: Problem, config: ir.Attribute, is_recipe: bool
) -> list[ir.Operation]:
    """It may hold only match ops itself, so it is followed by the tests that it includes."""
    tests: list[ir.Operation] = []
    module = ir.InsertionPoint.current
    checks: dict[str, Callable[[ir.Value], None]] = {}
    if isinstance(problem, Contraction):
        checks[BODY_GUARD] = problem.body.require
    if is_recipe:
        checks[INPUTS_GUARD] = functools.partial(guards.require_inputs, problem=problem)

    def run(test: str, body: Callable[[ir.Value], Any], root: ir.Value) -> list[ir.Value]:
        with module:
            tests.append(named_sequence(test, body))
        return include(test, [root], tests[-1].attributes["function_type"].value.results)

    def match(root: ir.Value) -> list[ir.Value]:
        if isinstance(problem, Outlined):
            # Each dispatch has one of these, so the outline is looked for once.
            transform.MatchOperationNameOp(root, ["func.return"])
            (root,) = run(f"{name}_root", problem.outline.search, root)
        elif isinstance(problem, Gemm) and problem.strided_form:
            transform.MatchOperationNameOp(root, [problem.strided_form.name])
            run(f"{name}_root", problem.strided_form.require, root)
        else:
            _match_product(root, problem)
        for kind, require in checks.items():
            run(f"{name}_{kind}", require, root)
            tests[-1].attributes[GUARD_MARK] = ir.StringAttr.get(kind)
        return [root, transform.ParamConstantOp(transform.AnyParamType.get(), config).result]

    return [named_sequence(name, match), *tests]


def _match_product(op: ir.Value, problem: Problem) -> None:
    types = map(ir.Type.parse, (*problem.types.inputs, problem.types.accumulator))
    maps = [item.value for item in ir.Attribute.parse(problem.indexing_maps)]
    match = _MATCHER_OPS[problem.kind](op, *types, indexing_maps=maps)
    # A convolution's further results (strides, dilations) follow from its maps.
    # A dynamic size goes as MLIR's own number for it. IREE's -1 would match static sizes too.
    for found, expected in zip(match.results, problem.matched_sizes, strict=False):
        matchers.MatchDimsEqualOp(found, list(expected))
