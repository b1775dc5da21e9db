import importlib.util
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from iree.compiler import ir
from threadpoolctl import threadpool_info, threadpool_limits

from candidates import mlir
from tests.support.programs import dispatch_of, function, inventory, saved
from tuner.backends.machines import ThisMachine
from tuner.device.discovery import find_devices
from tuner.device.vendor import blas, prepare_call
from tuner.device.vendor.routines import Matmul, Matrices, NoVendor
from tuner.device.vendor.translation import routine_for, routine_for_dispatch
from tuner.measure.device_worker import DeviceWorker
from tuner.program.slicing import read_program
from tuner.program.source import Source
from tuner.reference.definitions import definition, stored_type
from tuner.reference.structured import evaluate
from tuner.shapes import parse_shape

pytestmark = pytest.mark.slow

HAS_TORCH = importlib.util.find_spec("torch") is not None
MISMATCHED = Matmul("f32", False, (Matrices((2, 3), False), Matrices((4, 5), False)))
GEMMS = [
    *(f"gemm:5x7x3,f32,{layout}" for layout in ("nn", "nt", "tn", "tt")),
    "gemm:2x5x7x3,f32,nt",
    "gemm:2x5x7x3,f32,tn,bias",
]
# Each with the order in which IREE keeps the axes of an F x C x H x W filter.
CONVS = {
    "conv:2x11x8x3,filters=4,kernel=3x2,stride=2x1,dilation=1x2,f32,nhwc": (2, 3, 1, 0),
    "conv:2x11x10x3,filters=4,kernel=3x2,stride=1x2,dilation=1x2,f32,nchw": (0, 1, 2, 3),
    "conv:1x6x7x3,filters=4,kernel=3x3,pad=1,f32,nhwc": (2, 3, 1, 0),
    "conv:2x6x7x3,filters=4,kernel=3x1,f32,nchw": (0, 1, 2, 3),
    "conv:2x1x9x3,filters=4,kernel=1x3,f32,nchw": (0, 1, 2, 3),
    "conv:2x6x7x4,filters=6,kernel=3x2,groups=2,f32,nchw": (0, 1, 2, 3),
    "conv:2x5x6x7x3,filters=4,kernel=2x3x2,stride=1x1x2,f32,nhwc": (2, 3, 4, 1, 0),
}


def in_memory_order(array):
    array = np.asarray(array)
    return array.transpose(np.argsort(array.strides)[::-1]).ravel()


@mlir.context()
def reference(dispatch, *buffers):
    """The bytes that the dispatch's bare op gives for these bytes."""
    module = ir.Module.parse(dispatch.ir)
    root = read_program(module).root
    lhs, rhs, init = root.operands
    factors = zip((lhs, rhs), buffers, strict=True)
    values = {value: flat.reshape(value.type.shape) for value, flat in factors}
    assert all(np.abs(buffer).min() > 0 for buffer in buffers)
    return evaluate(root, values | {init: np.zeros(init.type.shape, "f")})[0].ravel()


@pytest.fixture
def pytorch():
    pytest.importorskip("torch")
    return importlib.import_module("tuner.device.vendor.pytorch")


@pytest.fixture(params=["blas", "pytorch"])
def prepare(request):
    if request.param == "blas":
        return blas.prepare_call
    pytorch = request.getfixturevalue("pytorch")
    return lambda routine: pytorch.prepare_call(routine, "cpu")


def assert_computes(call, expected, atol=1e-5):
    found = in_memory_order(call.function(*call.operands))
    np.testing.assert_allclose(found, expected, atol=atol)


@pytest.mark.parametrize(("uri", "threads"), [("local-sync", 1), ("local-task", 2)])
def test_blas_has_one_core_where_iree_has(uri, threads):
    with threadpool_limits(2):
        prepare_call(routine_for(dispatch_of(GEMMS[0]).problem), uri)
        assert {e["num_threads"] for e in threadpool_info() if e["user_api"] == "blas"} == {threads}


@pytest.mark.parametrize("shape", GEMMS)
def test_a_product_reads_and_writes_memory_as_the_dispatch_does(shape, prepare):
    dispatch = dispatch_of(shape)
    call = prepare(routine_for(dispatch.problem))
    assert_computes(call, reference(dispatch, *map(in_memory_order, call.operands)))
    assert call.function(*call.operands) is call.function(*call.operands)


def test_a_models_extra_loops_merge_and_its_transposed_result_swaps_the_factors(prepare):
    body = """
  %zero = arith.constant dense<0.0> : tensor<7x2x5xf32>
  %out = linalg.contract indexing_maps = [affine_map<(i, j, n, k) -> (i, j, k)>,
        affine_map<(i, j, n, k) -> (k, n)>, affine_map<(i, j, n, k) -> (n, i, j)>]
      ins(%a, %b : tensor<2x5x3xf32>, tensor<3x7xf32>)
      outs(%zero : tensor<7x2x5xf32>) -> tensor<7x2x5xf32>"""
    model = function("main", {"a": "2x5x3xf32", "b": "3x7xf32"}, body, "out", "7x2x5xf32")
    (dispatch,) = inventory(saved(model)).dispatches
    call = prepare(routine_for(dispatch.problem))
    assert_computes(call, reference(dispatch, *map(in_memory_order, call.operands[::-1])))


@pytest.mark.parametrize("shape", CONVS)
def test_a_convolution_reads_and_writes_memory_as_the_dispatch_does(shape, pytorch):
    dispatch = dispatch_of(shape, "sm_80")
    call = pytorch.prepare_call(routine_for(dispatch.problem), "cpu")
    image, filters = call.operands
    weights = filters.numpy().transpose(CONVS[shape]).ravel()
    assert_computes(call, reference(dispatch, in_memory_order(image), weights))


def test_a_convolution_takes_the_padded_image():
    shape = "conv:2x10x6x3,filters=4,kernel=3x2,pad=1,stride=2x1,dilation=1x2,nchw"
    routine = routine_for(dispatch_of(shape).problem)
    assert (routine.image, routine.filters) == ((2, 3, 12, 8), (4, 3, 3, 2))
    assert (routine.stride, routine.dilation, routine.channels_last) == ((2, 1), (1, 2), False)


def routine_of(text):
    """A shape's routine depends on no more of its dispatch, so one compile serves them all."""
    dispatch = dispatch_of(GEMMS[0])
    site = replace(dispatch.sites[0], source=Source.of_shape(parse_shape(text)))
    return routine_for_dispatch(replace(dispatch, sites=(site,)))


@pytest.mark.parametrize("direction", ["fwd", "bwd-data", "bwd-weight"])
@pytest.mark.parametrize(
    "sizes",
    [
        "2x10x9x4,filters=6,groups=2,kernel=3x2,pad=1x0,stride=2x3,dilation=1x2,nhwc,fhwc",
        "2x10x4,filters=4,groups=4,kernel=3,pad=1,stride=2,nchw",
        "2x10x3,filters=4,kernel=3,pad=1,nhwc,fhwc",
        "2x5x6x7x3,filters=4,kernel=3,pad=1,stride=1x2x2,nhwc,fhwc",
    ],
)
def test_a_shapes_convolution_is_its_definition_at_its_true_sizes(sizes, direction, pytorch):
    shape = parse_shape(f"conv:{sizes},f32,{direction}")
    call = pytorch.prepare_call(routine_of(str(shape)), "cpu")
    tensors = dict(zip(("filter", "image", "output"), call.operands[::-1], strict=False))
    arguments = [
        in_memory_order(tensors[role]).reshape(operand.sizes)
        for role, operand in zip(shape.roles, shape.arguments.values(), strict=False)
    ]
    assert_computes(call, definition(shape, arguments).ravel(), atol=1e-4)


@pytest.mark.parametrize("types", ["i8,nt", "i8,tn", "f8e4m3fn,nt,rhs=f8e5m2,out=f32"])
def test_a_product_of_bytes_is_its_definition(types, pytorch):
    shape = parse_shape(f"gemm:32x16x48,{types}")
    call = pytorch.prepare_call(routine_of(str(shape)), "cpu")
    arguments = [
        in_memory_order(tensor.view(pytorch.torch.uint8)).view(stored_type(argument.dtype))
        for tensor, argument in zip(call.operands, shape.arguments.values(), strict=False)
    ]
    shaped = map(np.reshape, arguments, (argument.sizes for argument in shape.arguments.values()))
    assert_computes(call, definition(shape, list(shaped)).ravel())


def test_padding_on_one_side_gives_the_shapes_output():
    routine = routine_of("conv:2x8x8x3,filters=4,kernel=3,pad=0x2,pad-end=1,stride=2x1,nchw")
    assert routine.output == (2, 4, 4, 9)


def test_wide_weights_fallback_for_i8_and_say_so(prepare):
    assert "f32 in place of i8 weights" in prepare(routine_of("gemm:4x5x6,f32,weights=i8")).library


def test_each_product_of_a_chain_has_its_own_routine():
    found = map(routine_for_dispatch, inventory("gemm:4x5x6,f32,nn,chain=7").dispatches)
    assert {routine.factors[1].shape for routine in found} == {(6, 5), (5, 7)}


def test_what_pytorch_refuses_gets_a_reason(pytorch):
    refused = {
        MISMATCHED: "refuses it (mat1 and mat2 shapes",
        routine_of("gemm:2x32x32x32,i8"): "batches of i8",
        routine_of("conv:1x8x8x8,filters=8,kernel=3,i8"): "convolutions of i8",
    }
    for routine, reason in refused.items():
        assert reason in pytorch.prepare_call(routine, "cpu").reason


def test_a_fault_of_the_device_is_not_taken_for_a_refusal(pytorch, monkeypatch):
    def faulted():
        raise RuntimeError("an illegal memory access")

    monkeypatch.setattr(pytorch, "synchronizer", lambda _: faulted)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        pytorch.prepare_call(routine_of(GEMMS[0]), "cpu")


@pytest.mark.gpu
@pytest.mark.skipif(find_devices()[0].is_cpu, reason="there is no GPU")
@pytest.mark.skipif(not HAS_TORCH, reason="PyTorch is missing")
def test_every_family_is_timed_on_a_gpu_even_after_a_refusal():
    window = "filters=64,kernel=3,pad=1"
    shapes = [
        *(f"gemm:{sizes}" for sizes in ("1x512x512,bf16", "4x77x100x52,tn", "256x256x256,i8")),
        *(f"conv:2x16x16x64,{window},{form}" for form in ("bwd-data", "stride=2,bwd-weight")),
        *(f"conv:2x16x16x64,{window},{form}" for form in ("groups=4", "groups=64,nchw")),
        *(f"conv:{image}x64,{window}" for image in ("2x50", "2x8x8x8")),
    ]
    with closing(DeviceWorker(find_devices()[0], ThisMachine(Path.cwd()))) as worker:
        assert "refuses it" in worker.measure_vendor(MISMATCHED).reason
        found = {shape: worker.measure_vendor(routine_of(shape)) for shape in shapes}
    assert {shape: time for shape, time in found.items() if isinstance(time, NoVendor)} == {}


def test_tf32_is_off_unless_allowed(pytorch):
    problem, backends = dispatch_of(GEMMS[0]).problem, pytorch.torch.backends
    for routine, allowed in (routine_for(problem, True), True), (routine_for(problem), False):
        pytorch.prepare_call(routine, "cpu")
        assert (backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32) == (allowed, allowed)


def test_a_gpu_that_pytorch_cannot_reach_gets_a_reason():
    absent = "cuda://0" if find_devices()[0].uri.startswith("hip") else "hip://0"
    reason = prepare_call(routine_for(dispatch_of(GEMMS[0]).problem), absent).reason
    assert (f"cannot use {absent}" if HAS_TORCH else "`vendor` extra") in reason


def test_a_library_that_fails_costs_only_its_own_time():
    with closing(DeviceWorker(find_devices()[-1], ThisMachine(Path.cwd()))) as worker:
        assert "library failed" in worker.measure_vendor(MISMATCHED).reason
        assert worker.measure_vendor(routine_for(dispatch_of(GEMMS[0]).problem)).time_us > 0


def test_a_devices_worker_starts_without_pytorch_or_the_compiler():
    script = "import sys, tuner.device.bench; print({'torch', 'iree.compiler'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
