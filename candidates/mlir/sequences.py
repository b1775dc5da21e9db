"""Builds the named sequences that a spec is made of."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import transform

from candidates.mlir import attributes

# Left on every op that a spec configures, so that the compiled IR shows where it applied.
APPLIED_MARK = "iree_tune.applied"
ENTRY_POINT, REWRITES_ENTRY_POINT = "__kernel_config", "__transform_main"
ENTRY_POINT_MARK = "iree_codegen.tuning_spec_entrypoint"
DEFAULT_FORM_MARK = "iree_codegen.tuning_spec_with_default_entrypoint"
# On a sequence that a matcher includes, to test what other tuners' matchers take for granted.
GUARD_MARK, BODY_GUARD, INPUTS_GUARD = "iree_tune.guard", "body", "inputs"
# On a matcher: the layouts of the inputs that it was tuned for, and that its body is unusual.
LAYOUTS_MARK, UNUSUAL_MARK = "iree_tune.layouts", "iree_tune.unusual_body"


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
    """`effect` is that on its first input. It only reads the others."""
    names = ("readonly" if position else effect for position in range(len(inputs)))
    effects = [{f"transform.{each}": ir.UnitAttr.get()} for each in names]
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


def number_type() -> ir.Type:
    return transform.ParamType.get(ir.IntegerType.get_signless(64))


def count_of(ops: ir.Value) -> ir.Value:
    return transform.NumAssociationsOp(number_type(), ops).result


def require_equal(found: ir.Value, expected: ir.Value) -> None:
    transform.MatchParamCmpIOp(found, expected, transform.MatchCmpIPredicate.eq)


def require_count(ops: ir.Value, count: int) -> None:
    expected = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), count)
    require_equal(count_of(ops), transform.ParamConstantOp(number_type(), expected).result)


@contextmanager
def if_equal(first: ir.Value, second: ir.Value, op: ir.Value) -> Iterator[ir.Value]:
    """What is built within runs only if two numbers are equal. Yields its handle for `op`."""
    modes = transform.FailurePropagationMode
    outer = transform.SequenceOp(modes.Suppress, [], op)
    with ir.InsertionPoint(outer.body):
        inner = transform.SequenceOp(modes.Propagate, [], outer.bodyTarget)
        transform.YieldOp([])
    with ir.InsertionPoint(inner.body):
        require_equal(first, second)
        yield inner.bodyTarget
        transform.YieldOp([])
