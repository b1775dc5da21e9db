"""Whole models on the CPU: running them with the spec, and dropping the entries that do harm."""

import json
from pathlib import Path

import iree.runtime as rt
import numpy as np
import pytest

from tests.support.parts import tampering
from tests.support.paths import MODELS
from tests.support.programs import SLOW_DEFAULT, function, matmul, replaced, saved
from tests.support.scripted import answering, raising, timing
from tuner.compiler.kernels import KernelBuilder
from tuner.errors import ExitCode
from tuner.failures import Cause, Failure
from tuner.system.worker import WorkerError

pytestmark = pytest.mark.slow
CPU = "--device=local-sync"
WEIGHT = 'util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<128x96xf32>\n'
MODEL = WEIGHT + function(
    "main",
    {"x": "128x128xf32", "v": "96x64xf32"},
    "\n  %w = util.global.load @w : tensor<128x96xf32>"
    + matmul("h", "x", "w", 128, 96, 128)
    + matmul("r", "h", "v", 128, 64, 96),
    "r",
    "128x64xf32",
)


@pytest.fixture
def tune(invoke):
    def run(*arguments, **given):
        done = invoke("tune", *arguments, CPU, "--trials=2", "--json", **given)
        return json.loads(done.stdout)

    return run


def save_weight(name, rows):
    index = rt.ParameterIndex()
    index.add_buffer("w", np.zeros((rows, 96), "f"))
    index.create_archive_file(name)


def statuses(report):
    return {dispatch["problem"]["n"]: dispatch["status"] for dispatch in report["dispatches"]}


def test_the_model_is_run_on_seeded_data_and_the_gain_is_as_predicted(tune):
    (model,) = tune(saved(MODEL), SLOW_DEFAULT)["models"]
    assert (model["function"], model["note"]) == ("main", "with seeded 1 weights and inputs")
    assert model["speedup"] > 1.5 and model["predicted_ms"] != model["tuned_ms"]
    assert model["error"]["relative"] < 1e-5


def test_the_users_own_inputs_and_weights_are_used(tune):
    save_weight("my weights.irpa", rows=128)
    np.save("x.npy", np.ones((128, 128), "f"))
    given = "--input=@x.npy", "--input=96x64xf32=2", "--parameters=model=my weights.irpa"
    (model,) = tune(saved(MODEL), SLOW_DEFAULT, "--function=main", "--top=1", *given)["models"]
    assert "output 1 shows little" in model["note"]  # as only those weights make it all alike
    assert "seeded" not in model["note"] and model["error"] is None


STATEFUL = """util.global private mutable @steps = dense<0.0> : tensor<f32>
util.global private @angles = #flow.parameter.named<"model"::"angles"> : tensor<8xcomplex<f32>>
func.func @main(%a: tensor<64x64xf32>, %k: f32)
    -> (tensor<64x64xf32>, tensor<f32>, tensor<8xcomplex<f32>>) {PRODUCT
  %steps = util.global.load @steps : tensor<f32>
  %step = tensor.from_elements %k : tensor<f32>
  %more = arith.addf %steps, %step : tensor<f32>
  util.global.store %more, @steps : tensor<f32>
  %angles = util.global.load @angles : tensor<8xcomplex<f32>>
  %turned = linalg.generic {iterator_types = ["parallel"], indexing_maps = [affine_map<(i) -> (i)>]}
      outs(%angles : tensor<8xcomplex<f32>>) {
    ^bb0(%z: complex<f32>):
      %square = complex.mul %z, %z : complex<f32>
      linalg.yield %square : complex<f32>
  } -> tensor<8xcomplex<f32>>
  return %p, %more, %turned : tensor<64x64xf32>, tensor<f32>, tensor<8xcomplex<f32>>
}""".replace("PRODUCT", matmul("p", "a", "a", 64, 64, 64))


def test_a_model_may_keep_state_and_take_numbers_and_complex_weights(tune):
    report = tune(saved(STATEFUL), SLOW_DEFAULT, "--input=64x64xf32=1", "--input=2")
    (model,) = report["models"]
    assert model["error"]["relative"] < 1e-5
    assert model["note"].startswith("with seeded 1 weights; compared on seeded data too")
    assert report["dispatches"][0]["status"] == "tuned"


def test_an_interrupted_run_says_that_the_model_was_not_run(tune):
    worker = answering(record=raising(KeyboardInterrupt))
    report = tune(saved(MODEL), SLOW_DEFAULT, "--top=1", worker=worker, code=ExitCode.INTERRUPTED)
    assert [model["note"] for model in report["models"]] == ["not run: the run was interrupted"]


def test_a_model_that_cannot_be_run_still_gets_its_spec(tune, monkeypatch):
    full_disk = raising(OSError("No space left on device"))
    monkeypatch.setattr(rt.ParameterIndex, "create_archive_file", full_disk)
    (model,) = tune(saved(MODEL), SLOW_DEFAULT, "--top=1")["models"]
    assert "not run" in model["note"] and "No space" in model["note"]
    assert "match.contraction" in Path("tuning_spec.mlir").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--input=128x128xf32=1"], "takes 2 --input values"),
        (["--input=128x128xf32=1", "--input=96x64xf16=1"], "must be tensor<96x64xf32>"),
        (["--input=@gone.npy"], "No such file"),
        (["--parameters=model=other.mlir"], ".irpa"),
        (["--parameters=short.irpa"], "Give it as model=short.irpa"),
        (["--parameters=model=short.irpa"], "the model needs 49,152"),
        (["--start-spec=other.mlir"], "not a tuning spec"),
    ],
)
def test_bad_data_is_refused_before_any_tuning(options, cause, invoke):
    saved(MODEL, "other.mlir")
    save_weight("short.irpa", rows=2)
    assert cause in " ".join(invoke("tune", saved(MODEL), CPU, *options, code=2).stderr.split())


def harming(harmed):
    """Under a spec with the second product's entry, the whole model is this one."""

    def edit(program, spec):
        if isinstance(program, Path) and "gemm_128x64x96" in spec:
            return (harmed if program.name == "model.mlir" else "not a lowered model"), spec
        return program, spec

    return tampering(edit)


_SLOWER = replaced(
    MODEL,
    "  return %r :",
    """  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %turns = arith.constant 2000 : index
  %s = scf.for %i = %c0 to %turns step %c1 iter_args(%t = %r) -> tensor<128x64xf32> {
    %u = arith.negf %t : tensor<128x64xf32>
    scf.yield %u : tensor<128x64xf32>
  }
  return %s :""",
)


@pytest.mark.parametrize(
    ("harmed", "reason", "status"),
    [
        ("broken", "does not compile with it", "failed"),
        (replaced(MODEL, "constant 0.0", "constant 0.5"), "gives outputs that differ", "failed"),
        (_SLOWER, "ms without", "default-kept"),
    ],
    ids=["build", "numerics", "latency"],
)
def test_an_entry_that_harms_the_model_is_named_and_dropped(harmed, reason, status, tune):
    report = tune(saved(MODEL), SLOW_DEFAULT, kernels=harming(harmed), code=int(status == "failed"))
    assert statuses(report) == {96: "tuned", 64: status}
    assert reason in report["dispatches"][1]["reason"]
    assert "gemm_128x64x96" not in Path("tuning_spec.mlir").read_text()
    assert report["models"][0]["speedup"] > 1


def test_what_was_dropped_before_an_interruption_stays_dropped(tune):
    parts = {"kernels": harming("broken"), "worker": answering(record=raising(KeyboardInterrupt))}
    report = tune(saved(MODEL), SLOW_DEFAULT, code=ExitCode.INTERRUPTED, **parts)
    assert (statuses(report), report["proven"]) == ({96: "tuned", 64: "failed"}, False)
    spec = Path("tuning_spec.mlir").read_text()
    assert "gemm_128x96x128" in spec and "gemm_128x64x96" not in spec


def test_a_default_that_does_not_compile_in_the_model_gets_a_fallback(tune):
    class OnlyWithASpec(KernelBuilder):
        def check_executable(self, executable, spec):
            is_broken = "128x64x96" in executable and "gemm_128x64x96" not in (spec or "")
            return Failure(Cause.COMPILE_ERROR, "no layout") if is_broken else None

    by_size = timing(lambda workload, *_: workload.device_bytes)  # the other one is the top
    report = tune(saved(MODEL), "--top=1", "--no-model-run", kernels=OnlyWithASpec, worker=by_size)
    assert list(statuses(report)) == [96, 64] and statuses(report)[64] == "tuned"
    assert "takes its place" in report["dispatches"][1]["reason"]
    assert report["models"] == []


@pytest.mark.slow
@pytest.mark.skipif(not MODELS.is_dir(), reason="the real models are not here")
def test_prefill_and_decode_of_a_real_llama_agree(tune):
    models = tune(MODELS / "toy_llama_bs1.mlir", SLOW_DEFAULT, "--top=1", "--dim=64")["models"]
    assert [model["function"] for model in models] == ["prefill_bs1", "decode_bs1"]
    assert all(model["error"]["relative"] < 0.02 and "seeded" in model["note"] for model in models)


def test_a_note_on_one_entry_point_names_it(invoke):
    body = "\n  %zero = arith.constant dense<0.0> : tensor<8xf32>"
    body += "\n  %y = arith.divf %x, %zero : tensor<8xf32>"
    model = saved(MODEL + function("other", {"x": "8xf32"}, body, "y", "8xf32"))
    lines = invoke("tune", model, SLOW_DEFAULT, CPU, "--trials=1", "--top=1").stdout.splitlines()
    assert "model.mlir: main: with seeded 1 weights and inputs" in lines
    assert any("model.mlir: other: " in line and "was not compared" in line for line in lines)


def test_a_gpu_that_runs_out_of_memory_with_the_spec_costs_no_entry(tune):
    error = WorkerError("RESOURCE_EXHAUSTED; CUDA error 'CUDA_ERROR_OUT_OF_MEMORY' (2)")
    report = tune(saved(MODEL), SLOW_DEFAULT, "--top=1", worker=answering(compare=raising(error)))
    assert "not run: the device ran out of memory" in report["models"][0]["note"]
    assert statuses(report) == {96: "tuned"}


def test_a_harm_still_counts_if_memory_runs_out_in_the_search_for_its_cause(tune):
    errors = iter([WorkerError("an illegal address")])

    def failing(*_):
        raise next(errors, WorkerError("CUDA_ERROR_OUT_OF_MEMORY"))

    worker = answering(compare=failing)
    (result,) = tune(saved(MODEL), SLOW_DEFAULT, "--top=1", worker=worker, code=1)["dispatches"]
    assert (result["status"], "illegal address" in result["reason"]) == ("failed", True)
