"""Builds the named sequences that a spec is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import transform

from candidates import attributes

# Left on every op that a spec configures, so that the compiled IR shows where it applied.
APPLIED_MARK = "iree_tune.applied"
ENTRY_POINT, REWRITES_ENTRY_POINT = "__kernel_config", "__transform_main"
ENTRY_POINT_MARK = "iree_codegen.tuning_spec_entrypoint"
DEFAULT_FORM_MARK = "iree_codegen.tuning_spec_with_default_entrypoint"


class Pair(NamedTuple):
    """The names of an entry's two sequences."""

    matcher: str
    action: str


@dataclass(frozen=True)
class Definition:
    """A top-level op of a spec. MLIR keeps no comments, so its own goes beside it."""

    op: ir.Operation
    comment: str = ""


def named_sequence(
    name: str, inputs: Sequence[ir.Type], results: Sequence[ir.Type], effect: str = "readonly"
) -> transform.NamedSequenceOp:
    effects = [{f"transform.{effect}": ir.UnitAttr.get()} for _ in inputs]
    return transform.NamedSequenceOp(name, inputs, results, arg_attrs=effects)


def annotate(target: ir.Value, name: str, value: ir.Attribute) -> None:
    parameter = transform.ParamConstantOp(transform.AnyParamType.get(), value)
    transform.AnnotateOp(target, name, param=parameter)


def inline_in_place_of(
    op: ir.Value, inputs: ir.Value, results: ir.Value, function_name: str
) -> ir.Operation:
    """Returns the call, whose region may say how to cast. These ops have no Python classes."""
    symbol = {"symbol": ir.FlatSymbolRefAttr.get(function_name)}
    lookup = "transform.util.lookup_nearest_symbol_from_self"
    function = ir.Operation.create(lookup, [op.type], [], symbol).result
    settings = {
        "inline_call": attributes.flag(),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 1, 1, 1]),
    }
    operands = [op, inputs, results, function]
    return ir.Operation.create("transform.util.cast_and_call", [], operands, settings, regions=1)


def include(name: str, operands: Sequence[ir.Value], results: Sequence[ir.Type]) -> list[ir.Value]:
    mode = transform.FailurePropagationMode.Propagate
    return list(transform.IncludeOp(results, name, mode, operands).results)
