"""A default that really is wrong gets a right config in every run, or the run says otherwise."""

import itertools
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from candidates.allowed import Allowed
from tests.support.programs import SLOW_DEFAULT, build, function, matmul, replaced, saved, space_of
from tuner.compiler.kernels import KernelBuilder
from tuner.failures import Cause, Failure
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.measurer import Measurer
from tuner.store import Store
from tuner.tuning.fallbacks import fallbacks
from tuner.tuning.scheduler import Scheduler
from tuner.validation import builds

CONV, WIDE = "conv:2x14x14x64,filters=64,kernel=3,f16,nchw", Allowed(slow_pipelines=True)
ENTRY, NAME = "gemm_128x64x96", "128x64x96"
START, WRONG_START = "2.500000e-01", "7.500000e+00"  # of the second product's sums
MODEL = function(
    "main",
    {"x": "128x128xf32", "w": "128x96xf32", "v": "96x64xf32"},
    matmul("h", "x", "w", 128, 96, 128)
    + replaced(matmul("r", "h", "v", 128, 64, 96), "constant 0.0", f"constant {START}"),
    "r",
    "128x64xf32",
)


def miscompile(monkeypatch, is_wrong=lambda spec: ENTRY not in spec):
    """The second product is wrong under such a spec, alone and in its model."""
    compile_ = KernelBuilder.compile

    def sabotaged(builder, program, spec, more):
        if is_wrong(spec or ""):
            text = program.read_text() if isinstance(program, Path) else program
            program = text.replace(START, WRONG_START)
        return compile_(builder, program, spec, more)

    monkeypatch.setattr(KernelBuilder, "compile", sabotaged)


def harm_the_model(monkeypatch, is_harmed):
    """Under such a spec. Its kernels stay right by themselves."""
    build_with_spec = builds.build_with_spec

    def harming(builder, program, spec, *flags):
        if is_harmed(spec):
            return build_with_spec(builder, MODEL.replace(START, WRONG_START), spec)
        return build_with_spec(builder, program, spec, *flags)

    monkeypatch.setattr(builds, "build_with_spec", harming)


def run_out_of_time(monkeypatch):
    monkeypatch.setattr(Scheduler, "run", lambda _: None)


@pytest.fixture
def tune(invoke):
    """Gives the report, with the second product's result, and the last lines."""

    def run(*more, code=0):
        options = "--device=local-sync", "--trials=1", "--db=db", "--report=report.json"
        done = invoke("tune", saved(MODEL), SLOW_DEFAULT, *options, *more, code=code)
        report = json.loads(Path("report.json").read_text())
        (own,) = (each for each in report["dispatches"] if NAME in each["name"])
        return report | {"own": own, "last_lines": done.stdout.splitlines()[-2:]}

    return run


def is_in_spec():
    return ENTRY in Path("tuning_spec.mlir").read_text()


def stored_wins():
    with Store(Path("db")) as store:
        return [each.trial.config for each in store.wins() if NAME in each.dispatch.name]


@pytest.mark.parametrize(
    ("shape", "plain", "scalar"),
    [
        ("gemm:256x128x64,f16", {"TileAndFuse", "VectorDistribute"}, {"TileAndFuseScalar"}),
        (CONV, {"TileAndFuse"}, {"TileAndFuseScalar", "TileAndFuseDirect"}),
    ],
)
def test_every_pipeline_gets_a_try_before_any_gets_a_second(shape, plain, scalar):
    tries = list(fallbacks(space_of(shape, "sm_80", WIDE)))
    first = [each.knobs["pipeline"] for each in tries[:4]]
    at = first.index("Recipe")
    assert (set(first[:at]), set(first[at + 1 :])) == (plain, scalar)
    assert len({each.config for each in tries}) == len(tries) == 40
    own = [each for each in tries if each.knobs["pipeline"] == "TileAndFuse"]
    assert own[0].knobs["promote"] != own[1].knobs["promote"]
    assert tries[0] not in fallbacks(space_of(shape, "sm_80", WIDE), failed=[tries[0].config])
    assert "TileAndFuseScalar" not in space_of(shape, "sm_80").values_of("pipeline")


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_the_scalar_pipelines_compile_beside_the_matrix_cores(target):
    for each in itertools.islice(fallbacks(space_of(CONV, target, WIDE)), 4):
        assert not isinstance(build(CONV, target, each.config), Failure), each.knobs


def test_a_1x1_nchw_filter_is_not_given_the_pipeline_that_swaps_its_sums():
    shape = "conv:2x16x16x64,filters=64,kernel=1,f16"
    assert space_of(f"{shape},nchw", "sm_80").values_of("pipeline") == [
        "TileAndFuseScalar",
        "Recipe",
    ]
    for right in space_of(f"{shape},nhwc", "sm_80"), space_of(f"{shape},nchw", "gfx942"):
        assert "TileAndFuse" in right.values_of("pipeline")


def test_a_wrong_default_without_a_right_config_is_the_runs_last_word(tune, monkeypatch):
    with monkeypatch.context() as patches:
        miscompile(patches, lambda spec: True)
        patches.setattr("tuner.tuning.fallbacks._TRIES", 2)
        for status in "failed", "skipped":  # the second run knows it from the store
            report = tune("--no-model-run", code=1)
            name = report["own"]["name"]
            assert (report["own"]["status"], report["wrong_results"]) == (status, [name])
            assert report["last_lines"][0].startswith("This build gives wrong results.")
            assert report["last_lines"][1].strip() == name
            assert f"// Wrong results: {name}" in Path("tuning_spec.mlir").read_text()
            run_out_of_time(patches)
    report = tune("--no-model-run")  # what is stored condemns nothing by itself
    assert report["wrong_results"] == [] and "takes its place" not in report["own"]["reason"]


def test_a_second_run_keeps_a_recalled_fallback(tune, monkeypatch):
    miscompile(monkeypatch)
    assert "takes its place" in tune()["own"]["reason"]
    run_out_of_time(monkeypatch)
    for is_marked in True, False:  # a store of format 5 has no marks
        with closing(sqlite3.connect("db")) as connection, connection:
            connection.execute(
                "UPDATE dispatches SET has_wrong_default = 0 WHERE NOT ?", [is_marked]
            )
        Path("tuning_spec.mlir").unlink()
        report = tune()
        assert (report["own"]["status"], report["wrong_results"]) == ("tuned", [])
        assert is_in_spec() and stored_wins()
        assert report["models"][0]["error"]["relative"] < 1e-5


@pytest.mark.parametrize("limit", ["--top=1", "--time=1000"])
def test_one_wrong_default_has_the_others_checked_whatever_the_limits(tune, monkeypatch, limit):
    """Both products are wrong, and the run ends or stops after the first."""
    model = MODEL.replace("constant 0.0", f"constant {START}")
    run = Scheduler.run

    def first_alone(scheduler):
        monkeypatch.setattr(Scheduler, "run", run)
        scheduler._prospects = scheduler._prospects[:1]
        run(scheduler)
        scheduler._budget._end = 0

    monkeypatch.setattr(f"{__name__}.MODEL", model)
    miscompile(monkeypatch, lambda spec: "match_" not in spec)
    monkeypatch.setattr(Scheduler, "run", first_alone)
    report = tune(limit, "--no-model-run")
    assert ["takes its place" in each["reason"] for each in report["dispatches"]] == [True, True]


def test_a_recalled_entry_that_is_wrong_itself_is_dropped(tune, monkeypatch):
    tune("--no-model-run")
    run_out_of_time(monkeypatch)
    harm_the_model(monkeypatch, lambda spec: ENTRY in spec)
    report = tune(code=1)
    assert (report["own"]["status"], report["wrong_results"]) == ("failed", [])
    assert not (is_in_spec() or stored_wins())


def test_a_dropped_winner_leaves_its_fallback_in_the_spec_and_the_store(tune, monkeypatch):
    slow = []

    def slowest(space, _):
        slow.append(space.candidate(len(space) - 1))
        return slow

    def has_winner(spec):
        tiles = re.search("distribution[^>]*", slow[0].config)[0]
        return ENTRY in spec and tiles not in spec

    monkeypatch.setattr("tuner.tuning.preparation.fallbacks", slowest)
    miscompile(monkeypatch)
    harm_the_model(monkeypatch, has_winner)
    report = tune("--trials=2", code=1)
    assert report["own"]["reason"].endswith("its fallback stays")
    assert report["wrong_results"] == [] and is_in_spec()
    assert stored_wins() == [slow[0].config]


def test_a_default_that_is_wrong_only_in_the_finals_gets_a_fallback(tune, monkeypatch):
    redraw, wrong = Measurer.redraw, Failure(Cause.WRONG_RESULT, "on fresh inputs")
    measure, defaults = DeviceWorker.measure, set()

    def noting(measurer, benchmark, checks):
        if NAME in benchmark.dispatch.name:
            defaults.add(measurer.builder.default_of(benchmark.dispatch).result()[1].binary)
        return redraw(measurer, benchmark, checks)

    def failing(worker, workload, binary, *rest, **more):
        return wrong if binary in defaults else measure(worker, workload, binary, *rest, **more)

    monkeypatch.setattr(Measurer, "redraw", noting)
    monkeypatch.setattr(DeviceWorker, "measure", failing)
    report = tune("--no-model-run")
    assert (
        "on fresh inputs" in report["own"]["reason"]
        and "takes its place" in report["own"]["reason"]
    )
    assert is_in_spec()


def test_a_config_that_races_is_no_fallback(tune, monkeypatch):
    miscompile(monkeypatch)
    monkeypatch.setattr("tuner.tuning.fallbacks._TRIES", 2)
    race = Failure(Cause.WRONG_RESULT, "a race")
    monkeypatch.setattr(DeviceWorker, "check_repeatable", lambda *_: race)
    report = tune("--no-model-run", code=1)
    assert "2 configs from all its pipelines fail too" in report["own"]["reason"]
    assert report["wrong_results"] == [report["own"]["name"]]
