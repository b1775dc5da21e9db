"""Writes the program that compares outputs on the device.

Copying a large output to the host would take a hundred times longer than the kernel did.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith, func, math

from candidates import mlir
from candidates.mlir.linalg_builder import generic, sizes_of, zeros
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.device.workload import BOUND_TYPE, ROW_ELEMENTS
from tuner.errors import DispatchError
from tuner.failures import Failure


def build_checker(compiler: Compiler, target: str, element_type: str) -> bytes:
    # Without the user's flags, some of which would let the compiler assume away NaN.
    binary = compiler.run(checker_program(element_type), Toolchain(target).flags)
    if isinstance(binary, Failure):
        raise DispatchError(f"the result check does not compile ({binary})")
    return binary


@mlir.context()
def checker_program(element_type: str) -> str:
    """`check(actual, expected, bounds, to_the_bit)` counts the bad elements in each row."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        _build_check(ir.Type.parse(element_type))
    return str(module)


def _build_check(element: ir.Type) -> None:
    i32, bound_type = ir.IntegerType.get_signless(32), ir.Type.parse(BOUND_TYPE)

    def check(
        actual: ir.Value, expected: ir.Value, bounds: ir.Value, to_the_bit: ir.Value
    ) -> ir.Value:
        def count(found: ir.Value, wanted: ir.Value, bound: ir.Value, total: ir.Value) -> ir.Value:
            error, allowed = _error(found, wanted, element), _to_f32(bound, bound_type)
            is_far = arith.cmpf(arith.CmpFPredicate.UGT, error, allowed)  # true for NaN
            differs = arith.extui(i32, arith.cmpi(arith.CmpIPredicate.ne, found, wanted))
            counts = arith.ori(arith.extui(i32, is_far), to_the_bit)
            return arith.addi(total, arith.andi(counts, differs))

        totals = zeros(sizes_of(actual)[:1], i32)
        return generic([actual, expected, bounds], totals, [*[(0, 1)] * 3, (0,)], count)

    func.FuncOp.from_py_func(_rows(element), _rows(element), _rows(bound_type), i32)(check)


def _rows(element: ir.Type) -> ir.Type:
    """Of its bits."""
    shape = ir.ShapedType.get_dynamic_size(), ROW_ELEMENTS
    return ir.RankedTensorType.get(shape, ir.IntegerType.get_signless(element.width))


def _to_f32(bits: ir.Value, element: ir.Type) -> ir.Value:
    f32 = ir.F32Type.get()
    if not isinstance(element, ir.FloatType):
        return arith.sitofp(f32, bits)
    value = arith.bitcast(element, bits)
    if element == f32:
        return value
    return arith.extf(f32, value) if element.width < 32 else arith.truncf(f32, value)


def _error(found: ir.Value, wanted: ir.Value, element: ir.Type) -> ir.Value:
    if isinstance(element, ir.FloatType):
        return math.absf(arith.subf(_to_f32(found, element), _to_f32(wanted, element)))
    # Subtracting first keeps large integers exact.
    return math.absf(_to_f32(arith.subi(found, wanted), element))
