"""Writes the program that compares outputs on the device.

Copying a large output to the host would take a hundred times longer than the kernel did.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith, func, math

from candidates import mlir
from candidates.linalg_builder import constant, generic, sizes_of, zeros
from tuner.device.workload import ROW_ELEMENTS

_HUGE = 3e38


@mlir.context()
def checker_program(element_type: str) -> str:
    """`check(actual, expected, relative, absolute)` counts the bad elements in each row."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        _build_check(ir.Type.parse(element_type))
    return str(module)


def _build_check(element: ir.Type) -> None:
    shape = ir.ShapedType.get_dynamic_size(), ROW_ELEMENTS
    bits = ir.RankedTensorType.get(shape, ir.IntegerType.get_signless(element.width))
    f32, i32 = ir.F32Type.get(), ir.IntegerType.get_signless(32)

    def check(
        actual: ir.Value, expected: ir.Value, relative: ir.Value, absolute: ir.Value
    ) -> ir.Value:
        def count(found: ir.Value, wanted: ir.Value, total: ir.Value) -> ir.Value:
            error, size = _error_and_size(found, wanted, element)
            finite = arith.minimumf(size, constant(f32, _HUGE))  # or an infinity would allow all
            allowed = arith.addf(arith.mulf(finite, relative), absolute)
            is_far = arith.cmpf(arith.CmpFPredicate.UGT, error, allowed)  # true for NaN
            differs = arith.cmpi(arith.CmpIPredicate.ne, found, wanted)
            return arith.addi(total, arith.extui(i32, arith.andi(is_far, differs)))

        totals = zeros(sizes_of(actual)[:1], i32)
        return generic([actual, expected], totals, [(0, 1), (0, 1), (0,)], count)

    func.FuncOp.from_py_func(bits, bits, f32, f32)(check)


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
