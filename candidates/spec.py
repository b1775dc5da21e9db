"""Writes matchers and configs as a tuning spec: a transform-dialect library."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir, version
from iree.compiler.dialects import preprocessing_transform as matchers
from iree.compiler.dialects import transform

from candidates import mlir
from candidates.problem import Conv, Gemm, Problem
from candidates.recipes.lowering import Lowering, define, recipe_in
from candidates.sequences import APPLIED_MARK, Definition, named_sequence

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
def render_spec(entries: Sequence[SpecEntry], header: str = "") -> str:
    names = [_matcher_name(position, entry.problem) for position, entry in enumerate(entries)]
    attributes = ["transform.with_named_sequence"]
    if entries:  # IREE rejects this mark on an entry point that matches nothing
        attributes.insert(0, "iree_codegen.tuning_spec_with_default_entrypoint")
    module = ir.Module.create()
    recipes = ((entry.problem, recipe_in(entry.config)) for entry in entries)
    lowerings = [Lowering.of(problem, recipe) for problem, recipe in recipes if recipe]
    with ir.InsertionPoint(module.body):
        definitions = [
            Definition(_build_apply()),
            *map(_define_matcher, names, entries),
            Definition(_build_entry_point(names)),
            *define(lowerings),
        ]
    for name in attributes:
        module.operation.attributes[name] = ir.UnitAttr.get()
    module.operation.verify()
    if lowerings:
        attributes.append(f"{_VERSION_MARK} = {ir.StringAttr.get(version.VERSION)}")

    # MLIR's printer has no comments, so the definitions are printed one by one.
    sequences = (_comment(each.comment) + _printed(each.op) for each in definitions)
    body = textwrap.indent("\n\n".join(sequences), "  ")
    return f"{_comment(header)}module attributes {{{', '.join(attributes)}}} {{\n{body}\n}}\n"


def _printed(op: ir.Operation) -> str:
    text = op.get_asm(use_local_scope=True, assume_verified=True, use_name_loc_as_prefix=True)
    return str(text).rstrip()


def _comment(text: str) -> str:
    # A NUL or another control character in a user's file name must not end the comment.
    lines = ("".join(c if c.isprintable() else "?" for c in line) for line in text.split("\n"))
    return "".join(f"// {line}\n" for line in lines) if text else ""


def _matcher_name(position: int, problem: Problem) -> str:
    sizes = "x".join(map(str, problem.nest.sizes))
    return f"match_{position}_{problem.kind}_{sizes}_{problem.types.lhs}"


def _build_apply() -> ir.Operation:
    sequence = named_sequence(_APPLY, [transform.AnyOpType.get(), transform.AnyParamType.get()], [])
    op, config = sequence.body.arguments
    with ir.InsertionPoint(sequence.body):
        transform.AnnotateOp(op, "compilation_info", param=config)
        transform.AnnotateOp(op, APPLIED_MARK)
        transform.YieldOp([])
    return sequence.operation


def _define_matcher(name: str, entry: SpecEntry) -> Definition:
    problem, types = entry.problem, entry.problem.types
    handle, parameter = transform.AnyOpType.get(), transform.AnyParamType.get()
    sequence = named_sequence(name, [handle], [handle, parameter])
    with ir.InsertionPoint(sequence.body):
        match = _MATCHER_OPS[problem.kind](
            sequence.bodyTarget,
            *(ir.Type.parse(name) for name in (types.lhs, types.rhs, types.accumulator)),
            indexing_maps=[item.value for item in ir.Attribute.parse(problem.indexing_maps)],
        )
        # A convolution's further results (groups, strides, dilations) follow from its maps.
        for found, expected in zip(match.results, problem.matched_sizes, strict=False):
            matchers.MatchDimsEqualOp(found, list(expected))
        config = transform.ParamConstantOp(parameter, ir.Attribute.parse(entry.config))
        transform.YieldOp([sequence.bodyTarget, config.result])
    return Definition(sequence.operation, entry.comment)


def _build_entry_point(matcher_names: Sequence[str]) -> ir.Operation:
    handle = transform.AnyOpType.get()
    sequence = named_sequence("__kernel_config", [handle], [handle], effect="consumed")
    sequence.attributes["iree_codegen.tuning_spec_entrypoint"] = ir.UnitAttr.get()
    result = sequence.bodyTarget
    with ir.InsertionPoint(sequence.body):
        if matcher_names:
            names = ir.ArrayAttr.get([ir.FlatSymbolRefAttr.get(name) for name in matcher_names])
            actions = ir.ArrayAttr.get([ir.FlatSymbolRefAttr.get(_APPLY)] * len(matcher_names))
            result = transform.ForeachMatchOp(handle, [], result, [], names, actions).updated
        transform.YieldOp([result])
    return sequence.operation
