import codecs
from collections import Counter
from pathlib import Path

import pytest

from candidates.problem.recognition import PRODUCTS
from tests.support.paths import MODELS
from tests.support.programs import (
    dispatch_of,
    function,
    inventory,
    layers,
    matmul,
    saved,
    with_epilogue,
)
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.inputs import read_inputs
from tuner.program.signature import Access
from tuner.shapes import parse_shape

pytestmark = pytest.mark.slow


def summary(found):
    return [(dispatch.calls, dispatch.ir) for dispatch in found.dispatches]


def test_a_model_is_cut_into_dispatches_with_their_epilogues_and_calls():
    found = inventory(saved(layers(64)))
    twice, once, thin = found.dispatches
    assert [dispatch.calls for dispatch in found.dispatches] == [2, 1, 1]
    assert "math.tanh" in twice.ir
    assert "math.exp" in once.ir
    assert twice.problem == once.problem != thin.problem
    assert thin.description == {
        "batch": 1,
        "m": 64,
        "n": 8,
        "k": 64,
        "layout": "nn",
        "dtype": "f32",
    }
    assert [(skipped.kind, skipped.calls) for skipped in found.skipped] == [("reduction", 1)]


@pytest.mark.parametrize("name", ["main", '"größe a"'])
def test_each_dispatch_is_found_among_its_models_executables(name):
    found = inventory(saved(with_epilogue("%r = arith.addf %x, %y : f32", name)))
    ((site,),) = (dispatch.sites for dispatch in found.dispatches)
    assert list(found.models[0].executables()) == [site.executable]


def test_top_weighs_work_by_calls():
    found = inventory("gemm:64x64x96", *["gemm:64x64x64"] * 2, "gemm:8x8x8")
    assert [(dispatch.description["k"], dispatch.calls) for dispatch in found.top(2)] == [
        (64, 2),
        (96, 1),
    ]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("// a title\n" + text).replace("\n", "\r").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: Compiler().run(text, ["--compile-to=input", "--emit-mlir-bytecode"]),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "bytecode"],
)
def test_a_model_reads_alike_however_it_was_saved(encode):
    Path("-my model.MLIR").write_bytes(encode(layers(16)))
    assert summary(inventory("-my model.MLIR")) == summary(inventory(saved(layers(16))))


@pytest.mark.parametrize(
    "shape",
    [
        *(f"gemm:3x32x48x16,bf16,{layout}" for layout in ("nn", "nt", "tn", "tt")),
        "conv:2x11x9x8,filters=16,kernel=3x2,f32,nhwc",
        "conv:2x11x9x8,filters=16,kernel=3x3,stride=2,nchw",
    ],
)
def test_the_problem_read_from_the_ir_is_the_shape_that_was_written(shape):
    assert dispatch_of(shape).problem.description == parse_shape(shape).describe()


def test_a_shape_keeps_its_own_words():
    padded = dispatch_of("conv:2x8x8x16,filters=16,kernel=3,pad=1")
    pointwise = dispatch_of("conv:2x8x8x16,filters=16,kernel=1")
    assert (padded.description["h"], padded.cases[0].arguments[0].shape[1]) == (8, 10)
    assert (pointwise.kind, pointwise.problem.kind) == ("conv", "gemm")


def test_shapes_that_give_one_kernel_are_each_listed():
    shapes = ["conv:2x8x8x8,filters=16,kernel=3x3,pad=1", "conv:2x10x10x8,filters=16,kernel=3x3"]
    first, second = inventory(*shapes).dispatches
    assert (first.ir, first.calls, second.description["h"]) == (second.ir, 1, 10)


def test_an_accumulating_gemm_updates_its_operand():
    arguments = {"a": "8x4xf32", "b": "4x8xf32", "c": "8x8xf32"}
    model = function("main", arguments, matmul("r", "a", "b", 8, 8, 4, init="c"), "r", "8x8xf32")
    (dispatch,) = inventory(saved(model)).dispatches
    assert dispatch.cases[0].arguments[-1].access is Access.UPDATE


def test_no_entry_may_reach_a_dispatch_that_cannot_be_verified():
    plain = with_epilogue("%r = arith.addf %x, %y : f32", "plain")
    found = inventory(saved(plain + with_epilogue("%r = math.atan2 %x, %y : f32", "exotic")))
    assert not found.dispatches
    exotic, its_twin = found.skipped
    assert "math.atan2" in exotic.reason
    assert exotic.name in its_twin.reason


def test_a_cpu_convolution_that_no_spec_can_configure_is_skipped():
    shape = "conv:1x18x18x32,filters=64,kernel=3x3"
    assert "batch 1" in inventory(shape).skipped[0].reason
    assert inventory(shape, target="sm_80").dispatches


def test_a_slice_gets_the_default_config_that_it_has_in_the_model():
    def configs(program):
        flags = [*Toolchain("gfx942").flags, "--compile-to=executable-configurations"]
        lines = Compiler().run(program, flags).decode().splitlines()
        return {line.partition("lowering_config = ")[2] for line in lines} - {""}

    in_model = configs(layers(256))
    for dispatch in inventory(saved(layers(256)), target="gfx942").dispatches:
        assert set() < configs(dispatch.ir) < in_model


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("gone.mlir", None, "No such file"),
        ("empty.mlir", b"", "is empty"),
        ("blank.mlir", b"// nothing\n", "no dispatches"),
        ("binary.mlir", bytes(range(256)), "binary"),
        ("broken.mlir", b"func.func @main(", r"broken.mlir:1:\d+"),
        ("cut.mlirbc", b"ML\xefR\x0dMLIR", "cannot compile cut.mlirbc"),
        ("notes.txt", b"hello", "not a model"),
        ("gem:8x8x8", None, "Did you mean gemm:"),
        ("512x512x512", None, "gemm:"),
        ("suite:headlin", None, "Did you mean headline"),
        ("suite:../presets/quick", None, "no suite"),
        (".", None, "not a regular file"),
    ],
)
def test_bad_input_names_its_cause(name, contents, cause):
    if contents is not None:
        Path(name).write_bytes(contents)
    with pytest.raises(InputError, match=cause):
        inventory(name)


@pytest.mark.parametrize(("name", "size"), [("headline", 7), ("sdxl", 40), ("llama", 44)])
def test_suites_hold_distinct_shapes(name, size, tmp_path):
    assert len({shape.name for shape in read_inputs([f"suite:{name}"], tmp_path)}) == size


@pytest.mark.skipif(not MODELS.is_dir(), reason="the real models are not here")
def test_the_unet_has_the_shapes_and_calls_of_the_sdxl_suite():
    found = inventory(str(MODELS / "sdxl_unet_fp16.mlir"), target="sm_80")
    everything = [*found.dispatches, *found.skipped]
    assert (len(everything), sum(dispatch.calls for dispatch in everything)) == (141, 2032)
    assert {skipped.kind for skipped in found.skipped}.isdisjoint({"gemm", "conv"})

    def calls_by_work(dispatches):
        products = (dispatch for dispatch in dispatches if dispatch.kind in PRODUCTS)
        return sum(
            (Counter({product.problem.flops: product.calls}) for product in products), Counter()
        )

    suite = inventory("suite:sdxl", target="sm_80")
    assert calls_by_work(found.dispatches) == calls_by_work(suite.dispatches)
