"""Builds the named sequences that a spec is made of."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import preprocessing_transform as matchers
from iree.compiler.dialects import transform
from iree.compiler.dialects.transform import structured

from candidates import mlir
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


class Definition(NamedTuple):
    """A top-level op of a spec. MLIR keeps no comments, so its own goes beside it."""

    op: ir.Operation
    comment: str = ""


def named_sequence(
    name: str,
    body: Callable[..., Sequence[ir.Value] | None],
    inputs: Sequence[ir.Type] | None = None,
    consumes: bool = False,
) -> ir.Operation:
    """It takes one op, unless given `inputs`, and yields what `body` returns for its arguments."""
    inputs = [any_op()] if inputs is None else inputs
    effects = ["consumed" if consumes and not i else "readonly" for i in range(len(inputs))]
    marks = [{f"transform.{effect}": attributes.flag()} for effect in effects]
    sequence = transform.NamedSequenceOp(name, inputs, [], arg_attrs=marks)
    with ir.InsertionPoint(sequence.body):
        transform.YieldOp(results := body(*sequence.body.arguments) or [])
    sequence.attributes["function_type"] = mlir.signature(inputs, results)
    return sequence.operation


def any_op() -> ir.Type:
    return transform.AnyOpType.get()


def find(
    within: ir.Value,
    *names: str,
    having: Mapping[str, ir.Attribute] | None = None,
    **filters: object,
) -> ir.Value:
    """The ops with one of these names, if any is given, and with these attributes."""
    given = ir.DictAttr.get(having) if having else None
    return structured.MatchOp(
        any_op(), within, ops=list(names) or None, op_attrs=given, **filters
    ).result


def producer(op: ir.Value, operand: int) -> ir.Value:
    return transform.GetProducerOfOperand(any_op(), op, operand).result


def function_of(op: ir.Value) -> ir.Value:
    return transform.GetParentOp(any_op(), op, op_name="func.func").result


def require_operand_type(op: ir.Value, position: int, wanted: ir.Type) -> None:
    value = transform.GetOperandOp(transform.AnyValueType.get(), op, [position])
    matchers.MatchCastCompatibleTypesOp(value, wanted)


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


def _require_equal(found: ir.Value, expected: ir.Value) -> None:
    transform.MatchParamCmpIOp(found, expected, transform.MatchCmpIPredicate.eq)


def require_count(ops: ir.Value, count: int) -> None:
    expected = attributes.integer(count)
    _require_equal(count_of(ops), transform.ParamConstantOp(number_type(), expected).result)


@contextmanager
def if_equal(first: ir.Value, second: ir.Value, op: ir.Value) -> Iterator[ir.Value]:
    """What is built within runs only if two numbers are equal. Yields its handle for `op`."""
    modes = transform.FailurePropagationMode
    outer = transform.SequenceOp(modes.Suppress, [], op)
    with ir.InsertionPoint(outer.body):
        inner = transform.SequenceOp(modes.Propagate, [], outer.bodyTarget)
        transform.YieldOp([])
    with ir.InsertionPoint(inner.body):
        _require_equal(first, second)
        yield inner.bodyTarget
        transform.YieldOp([])
