"""Writes the program that compares outputs on the device.

Copying a large output to the host would take a hundred times longer than the kernel did.
"""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, func, math

from candidates import mlir
from candidates.linalg_builder import generic, zeros
from tuner.device.workload import ROW_ELEMENTS, checked_rows
from tuner.signature import Argument


@mlir.context()
def checker_program(arguments: Sequence[Argument]) -> str:
    """`check_N(actual, expected, relative, absolute)` counts argument N's bad elements by row."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        for position, argument in enumerate(arguments):
            if argument.is_output:
                _build_check(f"check_{position}", argument)
    return str(module)


def _build_check(name: str, argument: Argument) -> None:
    rows, element = checked_rows(argument.elements), ir.Type.parse(argument.element_type)
    bits = ir.RankedTensorType.get([rows, ROW_ELEMENTS], ir.IntegerType.get_signless(element.width))
    f32, i32 = ir.F32Type.get(), ir.IntegerType.get_signless(32)

    def check(
        actual: ir.Value, expected: ir.Value, relative: ir.Value, absolute: ir.Value
    ) -> ir.Value:
        def count(found: ir.Value, wanted: ir.Value, total: ir.Value) -> ir.Value:
            error, size = _error_and_size(found, wanted, element)
            allowed = arith.addf(arith.mulf(size, relative), absolute)
            is_far = arith.cmpf(arith.CmpFPredicate.UGT, error, allowed)  # true for NaN
            differs = arith.cmpi(arith.CmpIPredicate.ne, found, wanted)
            return arith.addi(total, arith.extui(i32, arith.andi(is_far, differs)))

        return generic([actual, expected], zeros([rows], i32), [(0, 1), (0, 1), (0,)], count)

    func.FuncOp.from_py_func(bits, bits, f32, f32, name=name)(check)


def _error_and_size(
    found: ir.Value, wanted: ir.Value, element: ir.Type
) -> tuple[ir.Value, ir.Value]:
    f32 = ir.F32Type.get()

    def to_f32(bits: ir.Value) -> ir.Value:
        if not isinstance(element, ir.FloatType):
            return arith.sitofp(f32, bits)
        value = arith.bitcast(element, bits)
        if element == f32:
            return value
        return arith.extf(f32, value) if element.width < 32 else arith.truncf(f32, value)

    if isinstance(element, ir.FloatType):
        error = arith.subf(to_f32(found), to_f32(wanted))
    else:  # subtracting first keeps large integers exact
        error = to_f32(arith.subi(found, wanted))
    return math.absf(error), math.absf(to_f32(wanted))
