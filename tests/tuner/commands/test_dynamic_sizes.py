import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.llama_layer import Layer, layer_module
from candidates.mlir.sequences import APPLIED_MARK
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import (
    PLAIN,
    SLOW_DEFAULT,
    function,
    inventory,
    matmul,
    replaced,
    saved,
    target_of,
)
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.device.workload import KernelTime
from tuner.errors import InputError
from tuner.failures import Cause
from tuner.program.dims import DEFAULT_SIZES, MAX_SIZES, Dims

pytestmark = pytest.mark.slow

GATHER = """func.func @main(%table: tensor<50x16xf32>, %ids: tensor<?xi64>, %w: tensor<16x8xf32>,
    %c: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %zero = arith.constant 0 : index
  %n = tensor.dim %ids, %zero : tensor<?xi64>
  %e = tensor.empty(%n) : tensor<?x16xf32>
  %rows = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>]}
      ins(%ids : tensor<?xi64>) outs(%e : tensor<?x16xf32>) {
    ^bb0(%id: i64, %unused: f32):
      %i = arith.index_cast %id : i64 to index
      %j = linalg.index 1 : index
      %x = tensor.extract %table[%i, %j] : tensor<50x16xf32>
      linalg.yield %x : f32
  } -> tensor<?x16xf32>
  %r = linalg.matmul ins(%rows, %w : tensor<?x16xf32>, tensor<16x8xf32>)
      outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}"""


def rows_gemm(name, rows):
    arguments = {"a": f"{rows}x16xf32", "b": "16x32xf32", "c": f"{rows}x32xf32"}
    body = matmul("r", "a", "b", rows, 32, 16, init="c")
    return function(name, arguments, body, "r", f"{rows}x32xf32")


def first_shapes(cases):
    return [case.arguments[0].shape for case in cases]


@given(
    st.lists(st.integers(1, 2**31 - 1), min_size=1, max_size=MAX_SIZES),
    st.sampled_from([",", ", ", ";", " "]),
)
def test_sizes_read_alike_however_they_are_typed(sizes, separator):
    listed = separator.join(map(str, sizes))
    assert Dims.parse([f" {listed} "]) == Dims(tuple(sizes))
    assert Dims.parse([f"Tokens = {listed}"]).named_sizes(["tokens"]) == tuple(sizes)


@given(st.text("0123456789,=x- ?\0\N{SUPERSCRIPT TWO}", max_size=14))
def test_any_text_gives_sizes_or_a_clear_error(text):
    try:
        dims = Dims.parse([text])
    except InputError as error:
        assert "--dim" in str(error)
    else:
        assert min(dims.unnamed or dims.named[0][1]) >= 1


@pytest.mark.parametrize(
    ("dims", "cause"),
    [
        (["0"], "from 1"),
        (["1,2", "3"], "twice"),
        (["m=1,2", "k=1,2,3"], "as many"),
        (["rows=4"], "no dynamic dimension"),
    ],
)
def test_bad_sizes_name_their_cause(dims, cause):
    with pytest.raises(InputError, match=cause):
        inventory("gemm:?x8x?", dims=dims)


def test_dimensions_are_set_together_or_apart():
    def shapes(*dims):
        return set(first_shapes(inventory("gemm:?x8x?", dims=dims).dispatches[0].cases))

    assert shapes() == {(size, size) for size in DEFAULT_SIZES}
    assert shapes("2,64") == {(2, 2), (64, 64)}
    assert shapes("2,64", "K=48") == {(2, 48), (64, 48)}


def test_default_sizes_are_stated(invoke):
    assert "32" in (stated := invoke("list", "gemm:?x8x8", "--target=host").stdout)
    assert "--dim" in stated
    assert "--dim" not in invoke("list", "gemm:?x8x8", "--target=host", "--dim=7").stdout


def test_sizes_keep_to_what_a_model_promises_the_compiler():
    layer = saved(layer_module(Layer(heads=2, key_heads=1, head_size=16, hidden=64)))
    found = inventory(layer, dims=["100"])
    assert [
        {size for _, size in invocation.dims} for invocation in found.models[0].invocations
    ] == [{128}]
    awkward = [shape for own in found.dispatches for shape in first_shapes(own.awkward_cases)]
    assert awkward and all(shape[-2] % 32 == 0 for shape in awkward)


def test_integers_that_index_memory_stay_in_bounds():
    found = inventory(saved(GATHER), dims=["9"])
    (invocation,) = found.models[0].invocations
    assert [operand.index_limit for operand in invocation.inputs] == [None, 50, None, None]


def test_a_kernel_that_is_right_only_at_the_chosen_size_is_caught(open_measurer):
    plan, measurer = open_measurer(saved(rows_gemm("main", "?")), dim=("64",))
    (dispatch,), worker = plan.inventory.dispatches, measurer.runner.workers[0]
    assert {rows % 2 for rows, _ in first_shapes(dispatch.awkward_cases)} == {1}
    with measurer.prepare(dispatch, plan.checks) as benchmark:
        rounding = "%mask = arith.constant -8 : index\n%rows = arith.andi %number0, %mask : index\n"
        harness = replaced(benchmark.harness, "@operands(%number0", "@operands(%rows")
        harness = replaced(harness, "%count = ", rounding + "%count = ")
        careless = measurer.builder.build(harness, None)
        assert isinstance(benchmark.measure(worker, careless)[0], KernelTime)
        assert benchmark.check_awkward_sizes(worker, careless).cause is Cause.WRONG_RESULT


@pytest.mark.parametrize("target", ["host", "sm_80", "gfx942"])
def test_entries_for_dynamic_and_static_sizes_keep_apart(target):
    model = rows_gemm("dynamic", "?") + rows_gemm("static", 64)
    flags = Toolchain(target).flags_with_spec(Path("spec.mlir").absolute())
    for dispatch in inventory(saved(model), target=target, dims=["64"]).dispatches:
        config = build_space(dispatch.problem, target_of(target), PLAIN).candidate(0).config
        saved(render_spec([SpecEntry(dispatch.problem, config)]), "spec.mlir")
        configured = Compiler().run(model, [*flags, "--compile-to=executable-configurations"])
        (marked,) = (line for line in configured.decode().splitlines() if APPLIED_MARK in line)
        assert ("?" in marked) == dispatch.is_dynamic


@pytest.mark.parametrize(
    "shape", ["gemm:?x96x64,f32,nn,bias", "conv:?x10x10x8,filters=16,kernel=3x3,f32"]
)
def test_a_winner_holds_at_every_size(shape, invoke):
    options = "--dim=3,40", "--device=local-sync", "--trials=4", "--json"
    report = json.loads(invoke("tune", shape, SLOW_DEFAULT, *options).stdout)
    (result,) = report["dispatches"]
    assert (result["status"], result["failures"], report["proven"]) == ("tuned", {}, True)
    assert [size["tuned_us"] < 1.02 * size["default_us"] for size in result["sizes"]] == [True] * 2
