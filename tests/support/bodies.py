"""GEMMs and convolutions with any body."""

GEMM, CONV = "gemm", "conv"
_LOOPS = {
    GEMM: ("m, n, k", ["m, k", "n, k", "m, n"], 2),
    CONV: ("b, y, x, f, i, j, c", ["b, y + i, x + j, c", "f, i, j, c", "b, y, x, f"], 4),
}
SMALL = {GEMM: ("5x11", "6x11", "5x6"), CONV: ("2x6x5x3", "4x3x2x3", "2x4x4x4")}
LARGE = {GEMM: ("64x72", "64x72", "64x64"), CONV: ("2x10x10x32", "32x3x3x32", "2x8x8x32")}


def contraction(kind, body, types=("i8", "i8", "i32"), sizes=LARGE, scalars=(), name="main"):
    """`body` takes %a, %b and %sum, and sets %next. Each scalar is an operand, named %s0 and on."""
    loops, subscripts, parallel = _LOOPS[kind]
    lhs, rhs, out = (f"tensor<{n}x{t}>" for n, t in zip(sizes[kind], types, strict=True))
    subscripts = [*subscripts[:2], *[""] * len(scalars), subscripts[2]]
    maps = ", ".join(f"affine_map<({loops}) -> ({subscript})>" for subscript in subscripts)
    kinds = ['"parallel"'] * parallel + ['"reduction"'] * (loops.count(",") + 1 - parallel)
    total, count = types[2], range(len(scalars))
    constants = "".join(f"%c{i} = arith.constant {scalars[i]} : {total}\n" for i in count)
    return f"""func.func @{name}(%lhs: {lhs}, %rhs: {rhs}) -> {out} {{
  {constants}%zero = arith.constant {"0.0" if total[0] == "f" else "0"} : {total}
  %empty = tensor.empty() : {out}
  %init = linalg.fill ins(%zero : {total}) outs(%empty : {out}) -> {out}
  %result = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{", ".join(kinds)}]}}
      ins(%lhs, %rhs{"".join(f", %c{i}" for i in count)}
          : {lhs}, {rhs}{f", {total}" * len(scalars)})
      outs(%init : {out}) {{
  ^bb0(%a: {types[0]}, %b: {types[1]}, {"".join(f"%s{i}: {total}, " for i in count)}%sum: {total}):
    {body}
    linalg.yield %next : {total}
  }} -> {out}
  return %result : {out}
}}"""


def bytes_body(lhs="extsi", rhs="extsi", zero_point=None):
    shift = f"""%z = arith.constant {zero_point} : i32
    %x = arith.subi %l, %z : i32"""
    return f"""%l = arith.{lhs} %a : i8 to i32
    %r = arith.{rhs} %b : i8 to i32
    {shift if zero_point else ""}
    %p = arith.muli {"%x" if zero_point else "%l"}, %r : i32
    %next = arith.addi %sum, %p : i32"""


HALVES = ("f16", "f16", "f32")
_WIDENED = """%l = arith.extf %a : f16 to f32
    %r = arith.extf %b : f16 to f32"""
PRODUCT = f"""{_WIDENED}
    %p = arith.mulf %l, %r : f32
    %next = arith.addf %sum, %p : f32"""
NEGATED = PRODUCT.replace("%p = arith.mulf %l", "%n = arith.negf %l : f32\n%p = arith.mulf %n")
# Zeros that pad both inputs would each add 1.
EXPONENTIALS = f"""{_WIDENED}
    %x = math.exp %l : f32
    %y = math.exp %r : f32
    %p = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %p : f32"""
