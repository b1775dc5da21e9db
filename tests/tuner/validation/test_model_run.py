"""Whole models on the CPU: running them with the spec, and dropping the entries that do harm."""

import json
from pathlib import Path

import iree.runtime as rt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.paths import MODELS
from tests.support.programs import EASY_WIN, SLOW_DEFAULT, function, matmul, replaced, saved
from tuner.compiler.kernels import KernelBuilder
from tuner.errors import ExitCode, InputError
from tuner.failures import Cause, Failure
from tuner.inputs.model_data import read_input
from tuner.measure.profile import Profile
from tuner.system.worker import WorkerError
from tuner.validation import builds
from tuner.validation import model_inputs as draws
from tuner.validation.builds import first_culprit
from tuner.validation.model_run import ModelRun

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
    def run(*arguments, code=0):
        done = invoke("tune", *arguments, CPU, "--trials=2", "--json", code=code)
        return json.loads(done.stdout)

    return run


def save_weight(name, rows):
    index = rt.ParameterIndex()
    index.add_buffer("w", np.zeros((rows, 96), "f"))
    index.create_archive_file(name)


def statuses(report):
    return {each["problem"]["n"]: each["status"] for each in report["dispatches"]}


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


def test_an_interrupted_run_says_that_the_model_was_not_run(tune, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ModelRun, "examine", interrupted)
    report = tune(saved(MODEL), SLOW_DEFAULT, "--top=1", code=ExitCode.INTERRUPTED)
    assert [each["note"] for each in report["models"]] == ["not run: the run was interrupted"]


def test_a_model_that_cannot_be_run_still_gets_its_spec(tune, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(draws, "write_seeded_weights", full_disk)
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


@given(st.lists(st.integers(-99, 99), min_size=2, max_size=6), st.sampled_from([" ", ",", ", "]))
def test_an_input_reads_as_iree_run_module_takes_it(values, separator):
    listed = separator.join(map(str, values))
    assert read_input(f"1x{len(values)}xi32=[{listed}]").tolist() == [values]
    assert read_input(f'"2xF16={values[0]}"').tolist() == values[:1] * 2


@given(st.text("0129xfi=[] ,.-e", max_size=12))
def test_any_input_gives_a_value_or_a_clear_error(text):
    try:
        assert isinstance(read_input(text), int | float | np.ndarray)
    except InputError as error:
        assert "--input" in str(error)


@given(st.integers(1, 70).flatmap(lambda n: st.tuples(st.just(n), st.integers(0, n - 1))))
def test_a_culprit_is_found_in_few_builds(case):
    (count, culprit), tried = case, []
    assert (
        first_culprit(range(count), lambda kept: tried.append(kept) or culprit in kept) == culprit
    )
    assert len(tried) <= count.bit_length()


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
def test_an_entry_that_harms_the_model_is_named_and_dropped(
    harmed, reason, status, tune, monkeypatch
):
    build = builds.build_with_spec

    def harming(builder, program, spec, *flags):
        is_harmed = "gemm_128x64x96" in spec
        return build(builder, harmed, spec) if is_harmed else build(builder, program, spec, *flags)

    monkeypatch.setattr(builds, "build_with_spec", harming)
    report = tune(saved(MODEL), SLOW_DEFAULT, code=int(status == "failed"))
    assert statuses(report) == {96: "tuned", 64: status}
    assert reason in report["dispatches"][1]["reason"]
    assert "gemm_128x64x96" not in Path("tuning_spec.mlir").read_text()
    assert report["models"][0]["speedup"] > 1


def test_a_default_that_does_not_compile_in_the_model_gets_a_fallback(tune, monkeypatch):
    def only_with_a_spec(_, executable, spec):
        is_broken = "128x64x96" in executable and "gemm_128x64x96" not in (spec or "")
        return Failure(Cause.COMPILE_ERROR, "no layout") if is_broken else None

    monkeypatch.setattr(KernelBuilder, "check_executable", only_with_a_spec)
    monkeypatch.setattr(Profile, "time_us", lambda _, case: case.flops)  # the other one is the top
    report = tune(saved(MODEL), "--top=1", "--no-model-run")
    assert list(statuses(report)) == [96, 64] and statuses(report)[64] == "tuned"
    assert "takes its place" in report["dispatches"][1]["reason"]
    assert report["models"] == []


def test_a_spec_to_start_from_is_the_baseline_and_keeps_its_other_entries(tune, invoke):
    (first,) = tune(*EASY_WIN, "-o", "start.mlir")["dispatches"]
    other = "gemm:128x64x96,f32,nn"
    again, new = tune(*EASY_WIN, other, "--start-spec=start.mlir")["dispatches"]
    assert again["default_us"] < first["default_us"] / 1.5
    assert new["status"] == "tuned"
    exported = json.loads(invoke("export", "-o", "exported.mlir", "--json").stdout)["dispatches"]
    assert {each["name"] for each in exported} == {first["name"], new["name"]}
    in_place = invoke(
        "tune", other, SLOW_DEFAULT, CPU, "--trials=1", "--start-spec=tuning_spec.mlir"
    )
    assert "kept from tuning_spec.mlir" in in_place.stdout
    assert Path("tuning_spec.mlir").read_text().count("match.contraction") == 2
    compared = invoke("compare", *EASY_WIN, other, CPU, "--spec=tuning_spec.mlir", "--json")
    assert [each["status"] for each in json.loads(compared.stdout)["dispatches"]] == ["tuned"] * 2


def test_exact_takes_only_the_defaults_very_bits(tune):
    floats, integers = tune(*EASY_WIN, "gemm:128x128x128,i8,nn", "--exact")["dispatches"]
    assert (floats["status"], floats["failures"]) == ("default-kept", {"inexact": 2})
    assert (integers["status"], integers["error"]) == ("tuned", {"largest": 0, "relative": 0})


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
    assert any("model.mlir: other: " in each and "was not compared" in each for each in lines)


def test_a_gpu_that_runs_out_of_memory_with_the_spec_costs_no_entry(tune, monkeypatch):
    def out_of_memory(*_):
        raise WorkerError("RESOURCE_EXHAUSTED; CUDA error 'CUDA_ERROR_OUT_OF_MEMORY' (2)")

    monkeypatch.setattr(ModelRun, "_compare", out_of_memory)
    report = tune(saved(MODEL), SLOW_DEFAULT, "--top=1")
    assert "not run: the device ran out of memory" in report["models"][0]["note"]
    assert statuses(report) == {96: "tuned"}


def test_a_harm_still_counts_if_memory_runs_out_in_the_search_for_its_cause(tune, monkeypatch):
    errors = iter([WorkerError("an illegal address")])

    def failing(*_):
        raise next(errors, WorkerError("CUDA_ERROR_OUT_OF_MEMORY"))

    monkeypatch.setattr(ModelRun, "_compare", failing)
    (result,) = tune(saved(MODEL), SLOW_DEFAULT, "--top=1", code=1)["dispatches"]
    assert (result["status"], "illegal address" in result["reason"]) == ("failed", True)
