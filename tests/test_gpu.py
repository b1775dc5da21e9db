import json
import random
from pathlib import Path

import pytest

from benchmarks.llama_layer import Layer, layer_module
from candidates import mlir
from candidates.allowed import Allowed, Precision
from candidates.recipes import steps
from candidates.spaces.matrix_core import lower
from candidates.spec.writer import render_spec
from tests.support.bodies import CONV, bytes_body, contraction
from tests.support.layouts import entry_for, gemm, shortcut
from tests.support.programs import (
    FUSED,
    PLAIN,
    SABOTAGE,
    dispatch_of,
    harness_of,
    matmul_after,
    ranks_by_form,
    replaced,
    saved,
    space_of,
    spec_of,
    target_of,
)
from tuner.device.discovery import find_devices
from tuner.device.workload import KernelTime
from tuner.failures import Cause
from tuner.measure.reference import Checks
from tuner.tuning.recipe_check import first_failure

DEVICE = find_devices()[0]
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.slow,
    pytest.mark.skipif(DEVICE.is_cpu, reason="there is no GPU"),
]
on_nvidia = pytest.mark.skipif(not DEVICE.uri.startswith("cuda"), reason="it needs mma.sync")


def test_layouts_types_and_odd_sizes_tune_without_a_failure(cli):
    shapes = [
        "gemm:3x77x1000x520,bf16,tn,bias,gelu",
        "gemm:256x256x256,i8,tt",
        "gemm:2x197x197x67,f32,nn,bias",
        "conv:1x61x61x4,filters=32,kernel=3x3,stride=2,nchw",
    ]
    report = json.loads(cli("tune", *shapes, "--trials=16", "--json").stdout)
    timer = "cupti" if DEVICE.uri.startswith("cuda") else "host"
    assert (report["device"], report["timer"], report["proven"]) == (DEVICE.label, timer, True)
    assert [(row["trials"], row["failures"]) for row in report["dispatches"]] == [(16, {})] * 4


@pytest.mark.parametrize(
    "shape",
    [
        "conv:2x14x14x48,filters=48,kernel=3x3,pad=1,groups=48,bias",
        "conv:2x15x15x24,filters=24,kernel=5x5,pad=2,stride=2,groups=24,nchw",
        "conv:4x14x14x32,filters=32,kernel=3x3,pad=1,groups=32,bwd-weight",
        "conv:2x14x14x64,filters=64,kernel=3x3,pad=1,groups=8",
        "conv:2x16x16x64,filters=128,kernel=3x3,pad=1,groups=4,nchw",
        "conv:2x18x18x40,filters=40,kernel=3x3",
        "conv:2x16x16x32,filters=32,kernel=3x3,pad=1,stride=2,bwd-data",
        "conv:16x8x8x32,filters=32,kernel=3x3,pad=1,bwd-weight",
        "conv:2x6x6x16x16,filters=16,kernel=3,pad=1",
        "gemm:1x512x1024,bf16,bias",
        "gemm:3x4x256x1000,nn",
        "gemm:512x1x1023,tn",
        "gemm:8x512x512,weights=i8",
        "gemm:2x512x512,i8",
    ],
)
def test_the_best_and_random_points_of_every_pipeline_are_right(open_measurer, shape):
    space, draw, failures = space_of(shape, DEVICE.target, PLAIN), random.Random(0), []
    plan, measurer = open_measurer(shape, device=DEVICE.uri)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        for ranks in ranks_by_form(space).values():
            for candidate in map(space.candidate, [ranks[0], *draw.choices(ranks, k=2)]):
                spec = spec_of(shape, DEVICE.target, candidate.config)
                if failure := first_failure(measurer, [], [benchmark], spec):
                    failures.append(f"{candidate.knobs}: {failure}")
    assert not failures, "\n".join(failures)


def test_wrong_kernels_hangs_and_faults_each_cost_one_trial(open_measurer):
    shape = "gemm:128x128x128"
    plan, measurer = open_measurer(shape, device=DEVICE.uri)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:

        def measure(harness):
            binary = measurer.builder.build(harness, None).binary
            return benchmark.timed_on.measure(benchmark.sizes[0].workload, binary, timeout_s=3)

        harnesses = [edit(benchmark.harness) for edit in SABOTAGE.values()]
        harnesses.append(harness_of("gemm:16777216x128x128", DEVICE.target))
        wrong, idle, hang, fault = (measure(harness).cause for harness in harnesses)
        assert (wrong, hang) == (Cause.WRONG_RESULT, Cause.HANG)
        # CUPTI notices that no kernel ran before the result is looked at.
        has_cupti = measurer.runner.open() == "cupti"
        assert idle is (Cause.DEVICE_FAULT if has_cupti else Cause.WRONG_RESULT)
        assert fault in (Cause.DEVICE_FAULT, Cause.HANG)  # the runtime may never see the error
        assert isinstance(measure(benchmark.harness), KernelTime)


@on_nvidia
def test_a_real_miscompile_is_caught(open_measurer):
    """When this fails, IREE is fixed, and the space may offer this family again."""
    shape, target = "conv:2x18x18x32,filters=32,kernel=3x3,nchw", DEVICE.target
    knobs = {**space_of(shape, target).knobs_at(0), "pipeline": "VectorDistribute"}
    knobs |= {"convolution": "direct"}
    knobs |= {"tile_m": 16, "tile_n": 8, "tile_k": 16, "subgroups_m": 1, "subgroups_n": 1}
    with mlir.context():
        problem = dispatch_of(shape, target).problem
        config = str(lower(problem, target_of(target), knobs | {"promote": "inputs"}))
    plan, measurer = open_measurer(shape, device=DEVICE.uri)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        kernel = measurer.builder.build(benchmark.harness, spec_of(shape, target, config))
        failure = benchmark.timed_on.measure(benchmark.sizes[0].workload, kernel.binary, 30)
    assert failure.cause is Cause.WRONG_RESULT


def test_the_vendor_is_timed_beside_the_default(cli):
    pytest.importorskip("torch")
    shapes = [
        "gemm:2048x2048x2048,f16,nt",
        "gemm:3x77x1000x520,bf16,tn,bias",
        "gemm:64x64x16384,f32,nn",  # split-K, which may take two kernels
        "conv:2x34x34x64,filters=64,kernel=3x3,stride=2",
        "conv:2x32x32x64,filters=64,kernel=3x3,pad=1,nchw",  # with kernels that transpose
        "conv:2x32x32x64,filters=64,kernel=3x3,pad=1,stride=2,bwd-data",
        "gemm:256x256x256,i8",
        "gemm:2x256x256x256,i8",
    ]
    *timed, integers = json.loads(cli("compare", *shapes, "--json").stdout)["dispatches"]
    assert [row["vendor_reason"] for row in timed] == [""] * 7
    assert all(row["default_us"] and row["vendor_us"] for row in timed)
    assert timed[0]["vendor_us"] > 2 * 2048**3 / 5e9  # no GPU does 5 PFLOP/s
    assert integers["default_us"] and "batches of i8" in integers["vendor_reason"]


@on_nvidia
def test_recipes_win_and_export_writes_them_again(cli):
    shapes = [
        "gemm:3x1000x1024x1024,bf16,tn,bias,gelu",
        "conv:2x32x32x256,filters=256,kernel=3x3,pad=1,nchw,bias",
    ]
    report = json.loads(cli("tune", *shapes, "--trials=16", "-o", "tuned.mlir", "--json").stdout)
    for row in report["dispatches"]:
        assert (row["winner"]["knobs"]["pipeline"], row["failures"]) == ("Recipe", {})
    cli("export", "-o", "exported.mlir")
    assert Path("exported.mlir").read_text().count("util.func") == 2
    assert "its win is a recipe" in cli("export", "--no-recipes", code=2).stderr

    cli("tune", shapes[0], "--trials=16", "--no-recipes", "-o", "plain.mlir")
    assert "transform_dialect_codegen" not in Path("plain.mlir").read_text()


@on_nvidia
def test_a_split_and_a_padding_win_in_one_spec(cli):
    shapes = "gemm:64x64x65536,tn,bias", "gemm:4095x4095x4095,nn,bias"
    report = json.loads(cli("tune", *shapes, "--trials=12", "--json").stdout)
    assert [row["rewrite"]["kind"] for row in report["dispatches"]] == ["split-k", "padding"]
    assert report["proven"]


@on_nvidia
def test_one_tf32_pass_needs_its_own_tolerance_and_three_do_not(open_measurer):
    shape = "gemm:256x256x512,f32,nt"
    plan, measurer = open_measurer(shape, device=DEVICE.uri)

    def passes(kernel_precision, check_precision):
        config = space_of(shape, DEVICE.target, Allowed(True, kernel_precision)).candidate(0).config
        spec, checks = spec_of(shape, DEVICE.target, config), Checks(0, check_precision)
        with measurer.prepare(plan.inventory.dispatches[0], checks) as benchmark:
            return first_failure(measurer, [], [benchmark], spec) is None

    assert passes(Precision.tf32, Precision.tf32)
    assert not passes(Precision.tf32, Precision.native)
    assert passes(Precision.tf32x3, Precision.native)


@on_nvidia
def test_a_recipe_without_its_barriers_is_caught(open_measurer):
    shape = "gemm:2048x2048x2048"
    spec = spec_of(shape, DEVICE.target, space_of(shape, DEVICE.target).candidate(0).config)
    plan, measurer = open_measurer(shape, device=DEVICE.uri)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:

        def failure(spec):
            binary = measurer.builder.build(benchmark.harness, spec).binary
            return benchmark.timed_on.check_repeatable(benchmark.sizes[0].workload, binary, 30, 200)

        assert failure(spec) is None
        assert failure(replaced(spec, "nvvm.barrier", "")).cause is Cause.WRONG_RESULT


@on_nvidia
def test_recipes_are_right_under_any_epilogue_and_size(cli):
    inputs = [saved(text, f"{position}.mlir") for position, text in enumerate(FUSED.values())]
    odd = [
        "conv:2x12x12x32,filters=20,kernel=3x3,pad=1,nchw",
        "conv:8x14x14x64,filters=64,kernel=3x3,pad=1,nchw,bias",
        "conv:8x7x7x64,filters=64,kernel=3x3,pad=1,nhwc,residual",
        "gemm:200x100x256,nt,bias",
        "gemm:3x201x203x205,nn,residual",
        "gemm:200x202x204,i8,dequant",
        "conv:4x15x15x64,filters=64,kernel=1x1,stride=2,nchw",
        "conv:4x14x14x24,filters=40,kernel=3x3,pad=1,stride=2,groups=2,bwd-data",
        "conv:4x6x6x6x16,filters=24,kernel=3,pad=1,fhwc,bwd-weight",
    ]
    done = cli("tune", *inputs, *odd, "--trials=16")
    assert "Recipes do not work" not in done.stderr
    assert json.loads(cli("trials", "--failed", "--json").stdout)["dispatches"] == []


@on_nvidia
@pytest.mark.parametrize("options", [[], ["--no-recipes"]])
def test_a_1x1_nchw_filter_gets_a_fallback_for_its_wrong_default(options, invoke):
    shape = "conv:2x16x16x64,filters=64,kernel=1,f16,nchw"
    report = json.loads(invoke("tune", shape, "--trials=4", "--json", *options).stdout)
    (result,) = report["dispatches"]
    assert "CPU backend passes; a config that is right takes its place" in result["reason"]
    assert (result["failures"], report["wrong_results"]) == ({}, [])


@on_nvidia
def test_a_strided_1x1_filter_is_checked_and_tuned_as_its_model_has_it(invoke):
    report = json.loads(invoke("tune", shortcut(channels=512), "--trials=4", "--json").stdout)
    (result,) = (row for row in report["dispatches"] if row["kind"] == "gemm")
    assert (result["status"], result["failures"], report["wrong_results"]) == ("tuned", {}, [])
    assert "takes its place" in result["reason"]


@on_nvidia
def test_where_recipes_do_not_work_the_search_goes_on_with_configs(invoke, monkeypatch):
    monkeypatch.setattr(steps, "AFTER_MAIN_LOOP", (steps.Step("s", "", (steps.Pass("gone"),)),))
    done = invoke("tune", "gemm:128x1280x2048", "--trials=16", "--json")
    assert "Going on with plain configs" in done.stderr
    assert "stages" not in json.loads(done.stdout)["dispatches"][0]["winner"]["knobs"]


ATTENTIONS = [
    "attention:4x300x333x64",
    "attention:8x256x256x128,bf16,causal,group=4",
    "attention:8x1x?x64,masked,group=4",
    "attention:4x?x?x64,causal",
]


def test_every_form_of_attention_and_a_dynamic_gemm_tune(cli):
    done = cli("tune", *ATTENTIONS, "gemm:?x512x256,bias", "--dim=48,256", "--trials=12", "--json")
    assert "Recipes do not work" not in done.stderr
    for row in json.loads(done.stdout)["dispatches"]:
        assert row["default_us"] and row["failures"] == {}, row


def test_a_decoder_layer_is_tuned_whole_and_agrees_with_its_default(cli):
    layer = saved(layer_module(Layer(heads=8, key_heads=2, head_size=64, hidden=1024)))
    report = json.loads(cli("tune", layer, "--dim=256", "--trials=8", "--json").stdout)
    searched = {row["kind"] for row in report["dispatches"] if row["trials"]}
    assert searched == {"gemm", "attention", "reduction", "elementwise"}
    (model,) = report["models"]
    assert model["speedup"] > 1 and model["error"]["relative"] < 0.01


@pytest.mark.parametrize(
    "body",
    [bytes_body("extui", "extui"), bytes_body("extsi", "extui"), bytes_body(zero_point=17)],
    ids=["unsigned", "unsigned rhs", "zero point"],
)
def test_any_body_is_tuned_and_its_model_stays_exact(cli, body):
    report = json.loads(cli("tune", saved(contraction(CONV, body)), "--trials=6", "--json").stdout)
    assert report["proven"] and [row["failures"] for row in report["dispatches"]] == [{}]


@on_nvidia
def test_a_recipe_is_right_on_misaligned_rows_that_it_was_not_tuned_on(open_measurer):
    spec = render_spec([entry_for(gemm())])
    plan, measurer = open_measurer(
        saved(gemm(result=(72, 1, 1), residual=(66, 0, 1))), device=DEVICE.uri
    )
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        assert b"cp.async" in measurer.builder.build(benchmark.harness, spec).binary
        assert first_failure(measurer, plan.inventory.models, [benchmark], spec) is None


@on_nvidia
def test_a_buffer_that_its_model_misaligns_gets_plain_configs(cli):
    done = cli("tune", saved(matmul_after(3)), "--trials=6")
    assert "aligned to 16 bytes" in done.stderr
    assert "cp.async" not in Path("tuning_spec.mlir").read_text()
