"""Models whose operands lie in memory in unusual ways, and recipes for them."""

import functools
import re

from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry
from tests.support.programs import (
    BY_DEFAULT,
    UNKNOWN,
    inventory,
    ranks_with,
    saved,
    target_of,
)

TARGET = "sm_80"
SQUARE = "tensor<64x64xf16>"
WHOLE = (64, 0, 1)


def gemm(lhs=WHOLE, result=WHOLE, residual=WHOLE, before="", after="", name="main"):
    """Each operand is 64 columns of a buffer: its width, the first column, and the step."""
    (a, a_part), (r, r_part), (c, c_part) = (
        (f"tensor<64x{width}xf16>", f"[0, {first}] [64, 64] [1, {step}]")
        for width, first, step in (lhs, result, residual)
    )
    sums = "tensor<64x64xf32>"
    return f"""func.func @{name}(%lhs: {a}, %b: {SQUARE}, %more: {c}, %into: {r}) -> {r} {{
  %out = flow.dispatch.workgroups(%lhs, %b, %more, %into) : ({a}, {SQUARE}, {c}, {r}) -> %into =
      (%x: {bound(a)}, %y: {bound(SQUARE)}, %z: {bound(c)}, %w: {bound(r, "readwrite")}) {{
    %l = {load("%x", a, a_part)}
    %rhs = {load("%y", SQUARE, "[0, 0] [64, 64] [1, 1]")}
    %c = {load("%z", c, c_part)}
    {before}
    %zero = arith.constant 0.0 : f32
    %e = tensor.empty() : {sums}
    %init = linalg.fill ins(%zero : f32) outs(%e : {sums}) -> {sums}
    %p = linalg.matmul ins({"%a" if before else "%l"}, %rhs : {SQUARE}, {SQUARE})
        outs(%init : {sums}) -> {sums}
    %h = tensor.empty() : {SQUARE}
    %s = linalg.generic {{indexing_maps = [{", ".join(["affine_map<(m, n) -> (m, n)>"] * 3)}],
        iterator_types = ["parallel", "parallel"]}}
        ins(%p, %c : {sums}, {SQUARE}) outs(%h : {SQUARE}) {{
    ^bb0(%sum: f32, %other: f16, %unused: f16):
      %narrow = arith.truncf %sum : f32 to f16
      %total = arith.addf %narrow, %other : f16
      linalg.yield %total : f16
    }} -> {SQUARE}
    iree_tensor_ext.dispatch.tensor.store %s, %w, {numbers(r_part)}
        : {SQUARE} -> {bound(r, "readwrite")}
    flow.return
  }} count() -> (index, index, index) {{
    %n:3 = iree_tensor_ext.dispatch.workgroup_count_from_slice()
    flow.return %n#0, %n#1, %n#2 : index, index, index
  }}
  return %out : {r}
}}"""


def bound(tensor, access="readonly"):
    return f"!iree_tensor_ext.dispatch.tensor<{access}:{tensor}>"


def numbers(part):
    return "offsets = {}, sizes = {}, strides = {}".format(*re.findall(r"\[.*?\]", part))


def load(name, tensor, part):
    source = f"{name}, {numbers(part)} : {bound(tensor)}"
    return f"iree_tensor_ext.dispatch.tensor.load {source} -> {SQUARE}"


@functools.cache
def problem_of(model):
    return inventory(saved(model), target=TARGET).dispatches[0].problem


@functools.cache
def entry_for(model):
    space = build_space(problem_of(model), target_of(TARGET), BY_DEFAULT)
    warps = {"subgroups_m": 2, "subgroups_n": 1, "subgroups_k": 1}
    rank = ranks_with(space, pipeline="Recipe", tile_m=32, tile_n=32, **warps)[0]
    return SpecEntry(problem_of(model), space.candidate(int(rank)).config)


def online_attention(start=0.0, maximum=-3.40282347e38, total=0.0, gives_maxima=False):
    x, sums, row = "tensor<4x64x64xf16>", "tensor<4x64x64xf32>", "tensor<4x64xf32>"
    operands = ["b, m, h", "b, k, h", "b, k, n", "", "b, m, n", "b, m", "b, m"]
    maps = ", ".join(f"affine_map<(b, m, n, h, k) -> ({operand})>" for operand in operands)
    outer = ", ".join(f"affine_map<(b, m, n) -> ({axes})>" for axes in ["b, m", *["b, m, n"] * 2])
    results = f"{x}, {row}" if gives_maxima else x
    fills = "".join(
        f"""%{name}_value = arith.constant {value:.8e} : f32
  %{name}_empty = tensor.empty() : {kind}
  %{name} = linalg.fill ins(%{name}_value : f32) outs(%{name}_empty : {kind}) -> {kind}
  """
        for name, value, kind in (
            ("start", start, sums),
            ("max", maximum, row),
            ("sum", total, row),
        )
    )
    return f"""func.func @main(%q: {x}, %k: {x}, %v: {x}) -> ({results}) {{
  {fills}%scale = arith.constant 0.125 : f32
  %r:3 = iree_linalg_ext.online_attention <{{indexing_maps = [{maps}]}}>
      ins(%q, %k, %v, %scale : {x}, {x}, {x}, f32)
      outs(%start, %max, %sum : {sums}, {row}, {row}) {{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }} -> {sums}, {row}, {row}
  %empty = tensor.empty() : {x}
  %o = linalg.generic {{indexing_maps = [{outer}],
      iterator_types = ["parallel", "parallel", "parallel"]}}
      ins(%r#2, %r#0 : {row}, {sums}) outs(%empty : {x}) {{
  ^bb0(%total: f32, %mixed: f32, %unused: f16):
    %mean = arith.divf %mixed, %total : f32
    %narrow = arith.truncf %mean : f32 to f16
    linalg.yield %narrow : f16
  }} -> {x}
  return %o{", %r#1" if gives_maxima else ""} : {results}
}}"""


def shortcut(batch=2, size=16, stride=2, channels=64):
    """ResNet's. IREE takes the steps out of the op only if its image is not computed."""
    side, weights = (size - 1) // stride + 1, f"tensor<32x{channels}x1x1xf16>"
    image, sums = (
        f"tensor<{batch}x{channels}x{size}x{size}xf16>",
        f"tensor<{batch}x32x{side}x{side}xf32>",
    )
    text = f"""util.global private @w = #flow.parameter.named<"model"::"w"> : {weights}
func.func @main(%signed: {image}) -> {sums} {{
  %x = math.absf %signed : {image}
  %w = util.global.load @w : {weights}
  %zero = arith.constant 0.0 : f32
  %first = arith.constant 0 : index
  %batch = tensor.dim %x, %first : {image}
  %empty = tensor.empty({"%batch" if batch == UNKNOWN else ""}) : {sums}
  %init = linalg.fill ins(%zero : f32) outs(%empty : {sums}) -> {sums}
  %y = linalg.conv_2d_nchw_fchw {{strides = dense<{stride}> : vector<2xi64>}}
      ins(%x, %w : {image}, {weights}) outs(%init : {sums}) -> {sums}
  return %y : {sums}
}}"""
    return saved(text, f"shortcut_{batch == UNKNOWN}_{size}_{stride}.mlir")
