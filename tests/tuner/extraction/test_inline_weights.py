"""Models that hold their weights as `dense_resource`, as iree-turbine exports them by default."""

import json
from pathlib import Path

import numpy as np
import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.allowed import Allowed
from candidates.rewrites.padding import Padding
from candidates.rewrites.split_k import SplitK
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import (
    INLINE_WEIGHTS,
    SLOW_DEFAULT,
    function,
    inventory,
    matmul,
    saved,
    target_of,
    with_resources,
)
from tuner.compiler.applied_configs import Build, build_with_spec
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.device.runtime import Runtime
from tuner.program.element_types import BUFFER_TYPES
from tuner.rewrites.proposals import Proposer
from tuner.rewrites.sequence import Verified, first_right
from tuner.validation import builds
from tuner.workspace.front_end import FrontEnd

pytestmark = pytest.mark.slow

CPU = "--device=local-sync"
TO_F32 = {"f16": "extf", "bf16": "extf", "f8E4M3FN": "extf", "i1": "uitofp"}


def scaled_by(values, element, key="scales"):
    """A GEMM and an elementwise op, each of which scales its columns by a resource."""
    constant = f"tensor<16x{element}>"
    cast = TO_F32.get(element, "sitofp")

    def scaling(name, operand):
        return f"""%{name} = linalg.generic {{iterator_types = ["parallel", "parallel"],
      indexing_maps = [#all, affine_map<(i, j) -> (j)>, #all]}}
      ins(%{operand}, %scales : !t, {constant}) outs(%empty : !t) {{
    ^bb0(%value: f32, %scale: {element}, %unused: f32):
      %wide = arith.{cast} %scale : {element} to f32
      %scaled = arith.mulf %value, %wide : f32
      linalg.yield %scaled : f32
  }} -> !t"""

    program = f"""#all = affine_map<(i, j) -> (i, j)>
!t = tensor<64x16xf32>
func.func @main(%a: tensor<64x64xf16>, %b: tensor<64x16xf16>, %c: !t) -> (!t, !t) {{
  %scales = arith.constant dense_resource<{key}> : {constant}
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !t
  %sums = linalg.fill ins(%zero : f32) outs(%empty : !t) -> !t
  %p = linalg.matmul ins(%a, %b : tensor<64x64xf16>, tensor<64x16xf16>) outs(%sums : !t) -> !t
  {scaling("fused", "p")}
  {scaling("alone", "c")}
  return %fused, %alone : !t, !t
}}"""
    return with_resources(program, {key: values.astype(BUFFER_TYPES[element])})


@mlir.context()
def constant_in(dispatch):
    module = ir.Module.parse(dispatch.ir)
    values = (op.attributes["value"] for op in mlir.nested_ops(module.operation, "arith.constant"))
    (found,) = (value for value in values if isinstance(value, ir.DenseElementsAttr))
    return mlir.elements_of(found).ravel().tolist()


def test_every_gemm_is_tuned_proven_run_checked_and_exported(invoke):
    common = saved(INLINE_WEIGHTS), SLOW_DEFAULT, "--json"
    report = json.loads(invoke("tune", *common, CPU, "--trials=1").stdout)
    assert [dispatch["status"] for dispatch in report["dispatches"]] == ["tuned", "tuned"]
    assert report["proven"] and report["models"][0]["error"]["relative"] < 1e-5
    checked = json.loads(invoke("check", "tuning_spec.mlir", *common).stdout)
    assert [entry["applied"] for entry in checked["entries"]] == [1, 1]
    Path("model.mlir").unlink()  # the store needs nothing from it
    invoke("export", "-o", "exported.mlir")
    assert Path("exported.mlir").read_text().count("match.contraction") == 2


def test_weights_that_iree_packs_together_keep_their_data_in_the_proof(invoke, monkeypatch):
    rng, shapes = np.random.default_rng(0), [(96, 128), (128, 160), (160, 96)]
    weights = {f"w{i}": rng.uniform(-0.1, 0.1, shape).astype("f") for i, shape in enumerate(shapes)}
    body = "".join(
        f"\n  %w{i} = arith.constant dense_resource<w{i}> : tensor<{k}x{n}xf32>"
        + matmul(f"x{i + 1}", f"x{i}", f"w{i}", 64, n, k)
        for i, (k, n) in enumerate(shapes)
    )
    model = with_resources(function("main", {"x0": "64x96xf32"}, body, "x3", "64x96xf32"), weights)
    x, outputs = rng.uniform(-1, 1, (64, 96)).astype("f"), []

    def build_and_run(builder, program, spec, *flags):
        assert flags, "the build from the lowered model failed, and the whole is compiled again"
        if isinstance(built := build_with_spec(builder, program, spec, *flags), Build):
            runtime = Runtime("local-sync")
            (result,) = runtime.load(built.file).call("main", runtime.upload(x))
            outputs.append(runtime.download(result))
        return built

    monkeypatch.setattr(builds, "build_with_spec", build_and_run)
    options = CPU, SLOW_DEFAULT, "--trials=1", "--no-model-run", "--json"
    report = json.loads(invoke("tune", saved(model), *options).stdout)
    assert (
        report["proven"]
        and [dispatch["status"] for dispatch in report["dispatches"]] == ["tuned"] * 3
    )
    (output,) = outputs
    np.testing.assert_allclose(output, np.linalg.multi_dot([x, *weights.values()]), atol=1e-5)


@pytest.mark.parametrize("element", ["f16", "bf16", "f8E4M3FN", "i1", "i8", "i64"])
def test_a_dispatch_holds_the_values_of_its_resource(element):
    values = np.arange(16) % (2 if element == "i1" else 7)
    (gemm,) = inventory(saved(scaled_by(values, element, '"a \\22quoted\\22 key>"'))).dispatches
    assert constant_in(gemm) == list(values)


@pytest.mark.parametrize("values", [np.arange(16), np.ones(16)], ids=["varied", "all alike"])
def test_a_gpu_entry_for_the_dispatch_alone_applies_in_the_model(values):
    model, target = Path(saved(scaled_by(values, "f16"))), "sm_80"
    found = inventory(str(model), target=target)
    assert [dispatch.kind for dispatch in found.dispatches] == ["gemm", "elementwise"]
    assert all(len(set(constant_in(dispatch))) > 1 for dispatch in found.dispatches)
    spaces = {d: build_space(d.problem, target_of(target), Allowed()) for d in found.dispatches}
    spec = render_spec([SpecEntry(d.problem, s.candidate(0).config) for d, s in spaces.items()])
    builder = KernelBuilder(Toolchain(target), Compiler(), Path.cwd())
    assert len(build_with_spec(builder, model, spec).applied) == 2
    for executable in found.models[0].executables().values():
        assert builder.check_executable(executable, spec) is None


def test_a_dumped_executable_is_tunable_without_its_resources(open_measurer):
    flags = "--compile-to=executable-sources", "--iree-hal-dump-executable-sources-to=dumps"
    Compiler().run(INLINE_WEIGHTS, [*Toolchain("host").flags, *flags])
    (dump,) = (path for path in Path("dumps").iterdir() if "dense_resource" in path.read_text())
    plan, measurer = open_measurer(str(dump))
    with measurer.prepare(*plan.inventory.dispatches, plan.checks) as benchmark:
        assert benchmark.default_us > 0


@pytest.mark.parametrize("kind", [SplitK, Padding])
def test_a_rewrites_pieces_keep_the_constants(open_measurer, kind):
    plan, measurer = open_measurer(saved(INLINE_WEIGHTS))
    (whole,) = (
        dispatch for dispatch in plan.inventory.dispatches if dispatch.description["k"] == 160
    )
    front_end = FrontEnd(plan, measurer.builder.kernels.compiler)
    proposal, *_ = Proposer(plan, front_end, measurer.builder.pool).propose([whole], [kind])
    with measurer.prepare(whole, plan.checks) as benchmark:
        assert isinstance(
            first_right(measurer, benchmark, proposal.pieces, render_spec([])), Verified
        )
