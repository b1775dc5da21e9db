"""Writes a GEMM shape as the linalg ops that a framework would export for it."""

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor

from candidates.mlir.linalg_builder import projection
from tuner.shapes.base import Operand
from tuner.shapes.epilogue_ir import build_epilogue
from tuner.shapes.gemm import GemmShape
from tuner.shapes.values import Named, Scope, multiplied


def build_gemm(shape: GemmShape, scope: Scope) -> ir.Value:
    given, first = scope.arguments, shape.first_result
    lhs = _gathered(shape, scope) if shape.routed else given["lhs"]

    def product(weights: Named) -> Named:
        rhs = _dequantised(shape, scope, weights) if shape.has_i8_weights else weights
        return _matmul(lhs, rhs, first, scope.no_sums(first, shape.dtype))

    gated = product(given["gated"]) if "gated" in given else None
    result = build_epilogue(scope, shape.epilogue, product(given["rhs"]), first, gated)
    if shape.chain:
        start = scope.no_sums(shape.result, shape.dtype)
        sums = _matmul(result, given["chained"], shape.result, start)
        result = build_epilogue(scope, (), sums, shape.result)
    return result.value


def _matmul(lhs: Named, rhs: Named, result: Operand, start: ir.Value) -> Named:
    loops = list(dict.fromkeys([*result.axes, *lhs.axes]))
    maps = [
        projection(len(loops), list(map(loops.index, each.axes))) for each in (lhs, rhs, result)
    ]
    build = linalg.batch_matmul if "batch" in loops else linalg.matmul
    return Named(build(lhs.value, rhs.value, outs=[start], indexing_maps=maps), result.axes)


def _gathered(shape: GemmShape, scope: Scope) -> Named:
    tokens, rows = scope.arguments["lhs"], shape.factors[0]

    def pick(token: ir.Value) -> ir.Value:
        column = linalg.IndexOp(len(rows.axes) - 1).result
        return tensor.extract(tokens.value, [arith.index_cast(column.type, token), column])

    return scope.mapped([scope.arguments["routing"]], rows, pick)


def _dequantised(shape: GemmShape, scope: Scope, weights: Named) -> Named:
    return scope.mapped([scope.arguments["weight_scales"], weights], shape.factors[1], multiplied)
