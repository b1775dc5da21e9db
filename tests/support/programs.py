"""Small models, and shortcuts from an input to what the tuner makes of it."""

import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np

from candidates.allowed import Allowed
from candidates.problem import ElementTypes, Gemm, LoopNest, Tensor
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain, describe_target
from tuner.extraction import extract
from tuner.extraction.stages import Stages
from tuner.extraction.survey import CallOptions
from tuner.inputs import read_inputs
from tuner.program.dims import Dims

UNKNOWN = "?"
BY_DEFAULT, PLAIN = Allowed(), Allowed(recipes=False)
GPU_TARGETS = ("sm_80", "sm_89", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")

# The default gets a task for each element, so that a few trials win by far on any CPU.
SLOW_DEFAULT = "--flag=--iree-llvmcpu-distribution-size=1"
EASY_WIN = ("gemm:128x128x128,f32,nn", SLOW_DEFAULT)


def matmul(result, lhs, rhs, m, n, k, init="", element="f32"):
    out = f"tensor<{m}x{n}x{element}>"
    zeros = f"""
  %{result}_zero = arith.constant 0.0 : {element}
  %{result}_empty = tensor.empty() : {out}
  %{result}_init = linalg.fill ins(%{result}_zero : {element})
      outs(%{result}_empty : {out}) -> {out}"""
    return f"""{"" if init else zeros}
  %{result} = linalg.matmul
      ins(%{lhs}, %{rhs} : tensor<{m}x{k}x{element}>, tensor<{k}x{n}x{element}>)
      outs(%{init or f"{result}_init"} : {out}) -> {out}"""


def function(name, arguments, body, result, result_type):
    listed = ", ".join(f"%{argument}: tensor<{shape}>" for argument, shape in arguments.items())
    return f"""func.func @{name}({listed}) -> tensor<{result_type}> {{{body}
  return %{result} : tensor<{result_type}>
}}
"""


def with_epilogue(scalar_ops, name="main"):
    """A 32x48x16 GEMM whose result `%x` and a second operand `%y` give `%r`."""
    body = f"""{matmul("p", "a", "b", 32, 48, 16)}
  %e = tensor.empty() : tensor<32x48xf32>
  %out = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
        affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]}}
      ins(%p, %c : tensor<32x48xf32>, tensor<48xf32>) outs(%e : tensor<32x48xf32>) {{
    ^bb0(%x: f32, %y: f32, %unused: f32):
      {scalar_ops}
      linalg.yield %r : f32
  }} -> tensor<32x48xf32>"""
    arguments = {"a": "32x16xf32", "b": "16x48xf32", "c": "48xf32"}
    return function(name, arguments, body, "out", "32x48xf32")


def layers(size):
    """One square GEMM twice with tanh and once with exp, a small GEMM, and a softmax."""
    square, thin = f"tensor<{size}x{size}xf32>", f"tensor<{size}x8xf32>"
    body = f"""{matmul("p1", "x", "w1", size, size, size)}
  %h1 = math.tanh %p1 : {square}{matmul("p2", "h1", "w2", size, size, size)}
  %h2 = math.tanh %p2 : {square}{matmul("p3", "h2", "w1", size, size, size)}
  %h3 = math.exp %p3 : {square}{matmul("p4", "h3", "w3", size, 8, size)}
  %e = tensor.empty() : {thin}
  %out = linalg.softmax dimension(1) ins(%p4 : {thin}) outs(%e : {thin}) -> {thin}"""
    arguments = dict.fromkeys(["x", "w1", "w2"], f"{size}x{size}xf32") | {"w3": f"{size}x8xf32"}
    return function("main", arguments, body, "out", f"{size}x8xf32")


def with_resources(program, arrays):
    """As iree-turbine writes them: each blob after its alignment."""
    blobs = (f'      {key}: "0x08000000{array.tobytes().hex()}"' for key, array in arrays.items())
    listed = ",\n".join(blobs)
    return (
        f"{program}\n{{-#\n  dialect_resources: {{\n    builtin: {{\n{listed}\n    }}\n  }}\n#-}}\n"
    )


# IREE copies the first bias into its dispatch. It packs the second together with the weights.
INLINE_WEIGHTS = with_resources(
    """!x = !torch.vtensor<[128,160],f32>
!h = !torch.vtensor<[128,64],f32>
!y = !torch.vtensor<[128,96],f32>
!w = !torch.vtensor<[64,160],f32>
!v = !torch.vtensor<[96,64],f32>
!b = !torch.vtensor<[64],f32>
!c = !torch.vtensor<[96],f32>
util.global private @w = dense_resource<__auto.constant_64_160$1> : tensor<64x160xf32>
func.func @main(%x: !x) -> !y attributes {torch.assume_strict_symbolic_shapes} {
  %global = util.global.load @w : tensor<64x160xf32>
  %w = torch_c.from_builtin_tensor %global : tensor<64x160xf32> -> !w
  %b = torch.vtensor.literal(dense_resource<torch_tensor_64_torch.float32> : tensor<64xf32>) : !b
  %h = torch.aten.linear %x, %w, %b : !x, !w, !b -> !h
  %v = torch.vtensor.literal(dense_resource<torch_tensor_96_64> : tensor<96x64xf32>) : !v
  %c = torch.vtensor.literal(dense_resource<torch_tensor_96> : tensor<96xf32>) : !c
  %y = torch.aten.linear %h, %v, %c : !h, !v, !c -> !y
  return %y : !y
}""",
    {
        key: np.random.default_rng(0).uniform(-0.25, 0.25, size).astype("f")
        for key, size in [
            ("__auto.constant_64_160$1", 64 * 160),
            ("torch_tensor_64_torch.float32", 64),
            ("torch_tensor_96_64", 96 * 64),
            ("torch_tensor_96", 96),
        ]
    },
)

_SQUARE = "tensor<64x64xf32>"


def half_matmul(epilogue="", results=(_SQUARE,), start=0.0, lhs="64x64xf16", prologue=""):
    """`%p` is a 64x64x64 product in f16. The epilogue gives `%r0`, `%r1` and so on from it."""
    init = "%sums" if start is not None else "%c"
    returned = ", ".join(f"%r{i}" for i in range(len(results))) if epilogue else "%p"
    return f"""func.func @main(%{"lhs" if prologue else "a"}: tensor<{lhs}>,
    %b: tensor<64x64xf16>, %c: {_SQUARE}) -> ({", ".join(results)}) {{
  {prologue}
  %start = arith.constant {start or 0.0} : f32
  %e = tensor.empty() : {_SQUARE}
  %sums = linalg.fill ins(%start : f32) outs(%e : {_SQUARE}) -> {_SQUARE}
  %p = linalg.matmul ins(%a, %b : tensor<64x64xf16>, tensor<64x64xf16>)
      outs({init} : {_SQUARE}) -> {_SQUARE}
  {epilogue}
  return {returned} : {", ".join(results)}
}}"""


def matmul_after(head):
    """Alone, a dispatch has whole buffers. Here, its result follows so many other elements."""
    flat, joined = "tensor<4096xf32>", f"tensor<{4096 + head}xf32>"
    epilogue = f"""%flat = tensor.collapse_shape %p [[0, 1]] : tensor<64x64xf32> into {flat}
  %head = arith.constant dense<1.0> : tensor<{head}xf32>
  %r0 = tensor.concat dim(0) %head, %flat : (tensor<{head}xf32>, {flat}) -> {joined}"""
    return half_matmul(epilogue, [joined])


SLICED = half_matmul(
    lhs="64x128xf16",
    prologue="%a = tensor.extract_slice %lhs[0, 8] [64, 64] [1, 1] "
    ": tensor<64x128xf16> to tensor<64x64xf16>",
)
FUSED = {
    "none": half_matmul(),
    "starting from one": half_matmul(start=1.0),
    "accumulating": half_matmul(start=None),
    "transposing": half_matmul(
        f"""%t = linalg.transpose ins(%p : {_SQUARE}) outs(%e : {_SQUARE}) permutation = [1, 0]
  %r0 = arith.addf %t, %c : {_SQUARE}"""
    ),
    "two results": half_matmul(
        f"""%r0 = arith.addf %p, %c : {_SQUARE}
  %r1 = arith.truncf %r0 : {_SQUARE} to tensor<64x64xf16>""",
        (_SQUARE, "tensor<64x64xf16>"),
    ),
    "quantizing": half_matmul(
        f"""%t = math.tanh %p : {_SQUARE}
  %scale = arith.constant dense<100.0> : {_SQUARE}
  %s = arith.mulf %t, %scale : {_SQUARE}
  %r0 = arith.fptosi %s : {_SQUARE} to tensor<64x64xi8>""",
        ("tensor<64x64xi8>",),
    ),
}


def saved(text, name="model.mlir"):
    Path(name).write_text(text)
    return name


@functools.cache
def target_of(name):
    return describe_target(Toolchain(name), Compiler())


def inventory(*inputs, target="host", dims=(), function=None):
    with tempfile.TemporaryDirectory() as scratch:
        sources = read_inputs(inputs, Path(scratch))
        stages, request = (
            Stages(Toolchain(target), Compiler()),
            CallOptions(function, Dims.parse(dims)),
        )
        return extract(sources, stages, target_of(target), 2, request)


@functools.cache
def dispatch_of(shape, target="host"):
    (dispatch,) = inventory(shape, target=target).dispatches
    return dispatch


@functools.cache
def space_of(shape, target="host", allowed=BY_DEFAULT):
    return build_space(dispatch_of(shape, target).problem, target_of(target), allowed)


@functools.cache
def harness_of(shape, target="host"):
    return build_harness(dispatch_of(shape, target).ir, Toolchain(target), Compiler())


def spec_of(shape, target, config):
    return render_spec([SpecEntry(dispatch_of(shape, target).problem, config)])


def build(shape, target, config=None, timeout_s=60):
    builder = KernelBuilder(Toolchain(target), Compiler(), Path.cwd(), timeout_s)
    return builder.build(harness_of(shape, target), config and spec_of(shape, target, config))


def gemm_problem(m, n, k, layout, dtype):
    loops = (0, 2) if layout[0] == "n" else (2, 0), (1, 2) if layout[1] == "t" else (2, 1), (0, 1)
    nest = LoopNest((m, n, k), (), (0,), (1,), (2,), tuple(last for _, last in loops))
    tensors = tuple(
        Tensor(tuple(nest.sizes[loop] for loop in axes), tuple(((loop, 1),) for loop in axes))
        for axes in loops
    )
    types, matched = ElementTypes(dtype, dtype, "f32"), ((), (m,), (n,), (k,))
    body = dispatch_of("gemm:16x16x16,f32", "host").problem.body
    return Gemm(types, "", nest, matched, {}, tensors, reads_from_buffers=True, body=body)


def ranks_with(space, **knobs):
    mask = True
    for knob in space.knobs:
        if knob.name in knobs:
            value = knobs[knob.name]
            mask = mask & (
                space.points[knob.name] == (knob.labels.index(value) if knob.labels else value)
            )
    return mask.nonzero()[0]


def ranks_by_form(space):
    """For each pipeline, and each form of convolution in it."""
    names = [knob.name for knob in space.knobs if knob.name in ("pipeline", "convolution")]
    forms = itertools.product(*map(space.values_of, names))
    found = {form: ranks_with(space, **dict(zip(names, form, strict=True))) for form in forms}
    return {form: ranks for form, ranks in found.items() if len(ranks)}


def replaced(text, old, new):
    assert old in text
    return text.replace(old, new)


_WAIT_IN_A_LOOP = """%endless = arith.constant 2000000000 : index
%no_wait = arith.constant 0 : i32
scf.for %turn = %zero to %endless step %one {
  %polled = hal.fence.await until([%done]) timeout_millis(%no_wait) flags("None") : i32
}
"""
SABOTAGE = {
    "wrong": lambda harness: replaced(harness, "arith.constant 0.000000e+00", "arith.constant 0.5"),
    "idle": lambda harness: replaced(harness, "%zero to %count", "%zero to %zero"),
    "hang": lambda harness: replaced(harness, "%forever = ", _WAIT_IN_A_LOOP + "%forever = "),
}


def loop_sizes(text):
    """From such as `b2 m64`."""
    return {word[0]: int(word[1:]) for word in text.split()}


def attention_model(layouts, sizes, dynamic="", dtype="f16", mask=None, body="", score="%x"):
    """`layouts` spells the loops of the query, the key, the value, any mask and the result."""
    sizes = loop_sizes(sizes)
    loops, (*inputs, output) = [n for n in "bgmnhk" if n in sizes], layouts.split()

    def tensor(layout, element=dtype):
        shape = "".join(f"{UNKNOWN if n in dynamic else sizes[n]}x" for n in layout)
        return f"tensor<{shape}{element}>"

    types = [*map(tensor, inputs[:3]), *(tensor(operand, mask or dtype) for operand in inputs[3:])]
    names = [f"%in{i}" for i in range(len(inputs))]
    maps = (
        f"affine_map<({', '.join(loops)}) -> ({', '.join(layout)})>"
        for layout in [*inputs[:3], "", *inputs[3:], output]
    )
    unknown = [n for n in output if n in dynamic]
    dims = (
        f"%at_{n} = arith.constant {inputs[0].index(n)} : index\n"
        f"  %{n} = tensor.dim %in0, %at_{n} : {types[0]}\n  "
        for n in unknown
    )
    arguments = ", ".join(map("{}: {}".format, names, types))
    return f"""func.func @main({arguments}) -> {tensor(output)} {{
  {"".join(dims)}%scale = arith.constant 0.2 : f32
  %empty = tensor.empty({", ".join(f"%{n}" for n in unknown)}) : {tensor(output)}
  %out = iree_linalg_ext.attention <indexing_maps = [{", ".join(maps)}]>
      ins({", ".join([*names[:3], "%scale", *names[3:]])}
        : {", ".join([*types[:3], "f32", *types[3:]])})
      outs(%empty : {tensor(output)}) {{
    ^bb0(%x: f32):
      {body}
      iree_linalg_ext.yield {score} : f32
  }} -> {tensor(output)}
  return %out : {tensor(output)}
}}"""
