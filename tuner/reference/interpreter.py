"""Runs a dispatch function on NumPy arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem.recognition.attention import ATTENTION_OPS
from tuner.program.element_types import BUFFER_TYPES, VALUE_TYPES, Array
from tuner.program.signature import Argument, buffers_of, is_buffer, scalars_of, sizer_for
from tuner.program.sizing import Number, Sizer, is_size_arithmetic
from tuner.reference import attention, scalars, structured
from tuner.reference.tensor_ops import TENSOR_OPS
from tuner.reference.tolerance import relative_tolerance

_Values = dict[ir.Value, Array]

_TERMINATORS = ("func.return", "linalg.yield", "tensor.yield", "iree_linalg_ext.yield")
_INDICES = ("linalg.index", "iree_linalg_ext.index")
_WHOLE_OPS = {"linalg.softmax": attention.softmax} | dict.fromkeys(
    ATTENTION_OPS, attention.attention
)


def check_interpretable(function: ir.Operation) -> None:
    """Raises `UntunableError` unless results of this dispatch can be checked."""
    for argument in (Argument.of(each.type) for each in buffers_of(function)):
        if argument.element_type not in BUFFER_TYPES:
            raise UntunableError(f"buffers of {argument.element_type} are not supported")
        if argument.element_type == "i1" and argument.is_output:
            raise UntunableError("results that are true or false cannot be checked to a tolerance")
    for op in mlir.nested_ops(function):
        if is_structured(op):
            structured.check_structured(op)
        elif not (
            op.name in (*TENSOR_OPS, *_WHOLE_OPS, *_TERMINATORS, *_INDICES)
            or scalars.is_supported(op)
            or (is_size_arithmetic(op) and op.parent.operation == function)
        ):
            raise UntunableError(f"its result cannot be checked: {op.name} has no reference")
        for result in op.results:
            if not is_buffer(result) and scalars.element_type(result) not in VALUE_TYPES:
                raise UntunableError(f"values of type {result.type} are not supported")
    relative_tolerance(function, Sizer({}, lambda _: 1))


def interpret(
    function: ir.Operation,
    buffers: Sequence[Array],
    given: Mapping[ir.Value, Array],
    numbers: Sequence[Number] = (),
) -> _Values:
    """Runs the function on one array for each buffer, storing into those that it writes.

    Returns every value. Those in `given` are taken as they are, and not computed.
    """
    sizer = sizer_for(function, numbers)
    values = dict(zip(buffers_of(function), buffers, strict=True)) | dict(given)
    values |= {each: _number(each, sizer) for each in scalars_of(function)}
    return _evaluate(function, values, sizer)


def interpret_program(function: ir.Operation, arguments: Sequence[Array]) -> Array:
    """The result of a function of static tensors, before it is cut into dispatches."""
    block = mlir.body(function)
    *_, returning = block.operations
    values = _evaluate(function, dict(zip(block.arguments, arguments, strict=True)), Sizer({}))
    return values[returning.operands[0]]


def _evaluate(function: ir.Operation, values: _Values, sizer: Sizer) -> _Values:
    with np.errstate(all="ignore"):
        for op in (each.operation for each in mlir.body(function).operations):
            if op.name in _TERMINATORS or any(result in values for result in op.results):
                continue
            if is_structured(op):
                results = structured.evaluate(op, values)
            elif op.name in _WHOLE_OPS:
                results = _WHOLE_OPS[op.name](op, values)
            elif op.name in TENSOR_OPS:
                results = [TENSOR_OPS[op.name](op, values, sizer)]
            elif scalars.is_supported(op):
                results = [scalars.evaluate(op, [values[each] for each in op.operands])]
            else:
                results = [_number(each, sizer) for each in op.results]
            values.update(zip(op.results, results, strict=False))
    return values


def is_structured(op: ir.Operation) -> bool:
    return bool(op.name.startswith("linalg.") and len(op.regions) and len(op.results))


def _number(value: ir.Value, sizer: Sizer) -> Array:
    return np.asarray(sizer.number(value), VALUE_TYPES[str(value.type)])
