"""Models in the forms that users have them."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.llama_layer import Layer, layer_module
from candidates.mlir.sequences import APPLIED_MARK
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import (
    PLAIN,
    SLOW_DEFAULT,
    attention_model,
    function,
    inventory,
    layers,
    matmul,
    saved,
    target_of,
)
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.shapes import parse_shape, shape_module

STABLEHLO = """func.func @main(%a: tensor<8x16xf32>, %b: tensor<16x32xf32>) -> tensor<8x32xf32> {
  %p = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
      : (tensor<8x16xf32>, tensor<16x32xf32>) -> tensor<8x32xf32>
  %r = stablehlo.tanh %p : tensor<8x32xf32>
  return %r : tensor<8x32xf32>
}"""


def gemm(name, m):
    arguments = {"a": f"{m}x16xf32", "b": "16x8xf32"}
    return function(name, arguments, matmul("r", "a", "b", m, 8, 16), "r", f"{m}x8xf32")


def dump(model, target, stage):
    flags = [*Toolchain(target).flags, f"--iree-hal-dump-executable-{stage}-to={stage}"]
    Compiler().run(
        model,
        [
            *flags,
            "--compile-to=hal"
            if stage == "benchmarks"
            else "--compile-to=executable-configurations",
        ],
    )
    return sorted(map(str, Path(stage).glob("*.mlir")))


def problems(found):
    return {dispatch.problem for dispatch in found.dispatches}


def test_stablehlo():
    (dispatch,) = inventory(saved(STABLEHLO)).dispatches
    assert [dispatch.description[axis] for axis in "mnk"] == [8, 32, 16]


@pytest.mark.slow
def test_torch():
    layer = saved(layer_module(Layer(heads=2, key_heads=1, head_size=32, hidden=128)))
    found = inventory(layer, target="sm_80")
    assert {dispatch.kind for dispatch in found.dispatches} == {
        "gemm",
        "attention",
        "reduction",
        "elementwise",
    }
    assert len(found.models[0].weights) == 9


def test_every_entry_point_counts_unless_one_is_named():
    model = saved(gemm("prefill", 64) + gemm("decode", 2))
    assert [dispatch.description["m"] for dispatch in inventory(model).dispatches] == [64, 2]
    assert [
        dispatch.description["m"] for dispatch in inventory(model, function="decode").dispatches
    ] == [2]
    with pytest.raises(InputError, match="Did you mean decode"):
        inventory(model, function="decod")


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["sources", "configurations", "benchmarks"])
@pytest.mark.parametrize("target", ["host", "sm_80", "gfx942"])
def test_dumped_files_give_the_problems_of_their_model(target, stage):
    model = layers(64) + attention_model("bmh bkh bkn bmn", "b2 m64 k64 h32 n32").replace(
        "@main", "@attend"
    )
    expected = problems(inventory(saved(model), target=target))
    assert problems(inventory(*dump(model, target, stage), target=target)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("target", ["host", "sm_80"])
def test_an_entry_for_a_dumped_dynamic_executable_applies_in_its_model(target):
    model = shape_module(parse_shape("gemm:?x64x32,f32,bias"))
    (dispatch,) = inventory(*dump(model, target, "sources"), target=target, dims=["48"]).dispatches
    config = build_space(dispatch.problem, target_of(target), PLAIN).candidate(0).config
    spec = Path(saved(render_spec([SpecEntry(dispatch.problem, config)]), "spec.mlir"))
    flags = [*Toolchain(target).flags_with_spec(spec), "--compile-to=executable-configurations"]
    assert Compiler().run(model, flags).decode().count(APPLIED_MARK) == 1


@pytest.mark.slow
def test_a_dumped_benchmark_is_tuned(invoke):
    (file,) = dump(shape_module(parse_shape("gemm:128x128x128,f32,nn")), "host", "benchmarks")
    done = invoke("tune", file, SLOW_DEFAULT, "--device=local-sync", "--trials=2", "--json")
    assert json.loads(done.stdout)["dispatches"][0]["status"] == "tuned"


@pytest.mark.slow
def test_onnx_is_imported_with_the_names_of_its_dimensions():
    onnx = pytest.importorskip("onnx")
    helper = onnx.helper

    def states(name, width):
        sizes = ["batch_size", "tokens", width]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes)

    weight = onnx.numpy_helper.from_array(np.arange(512, dtype="f").reshape(16, 32), "w")
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([product], "main", [states("x", 16)], [states("y", 32)], [weight])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]), "my model.ONNX"
    )

    found = inventory("my model.ONNX", dims=["Tokens=24"])
    (model,) = found.models
    assert [invocation.dims for invocation in model.invocations] == [
        (("batch_size", 1), ("tokens", 24))
    ]
    assert [dispatch.flops for dispatch in found.dispatches] == [2 * 24 * 16 * 32]
    assert "--opset-version=17" in model.source.note

    Path("cut.onnx").write_bytes(Path("my model.ONNX").read_bytes()[:-99])
    with pytest.raises(InputError, match="cut short"):
        inventory("cut.onnx")


def test_inline_weights_stay_out_of_trials():
    weight = np.random.default_rng(0).random((512, 512), "f").tobytes().hex()
    body = f'\n  %b = arith.constant dense<"0x{weight}"> : tensor<512x512xf32>'
    body += matmul("r", "a", "b", 8, 512, 512)
    model = function("main", {"a": "8x512xf32"}, body, "r", "8x512xf32")
    (dispatch,) = inventory(saved(model)).dispatches
    assert len(dispatch.ir) < 5000
