"""A default that really is wrong gets a right config in every run, or the run says otherwise."""

import itertools
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

from candidates.allowed import Allowed
from tests.support.parts import Clock, TwiceTheDefault, tampering
from tests.support.programs import SLOW_DEFAULT, build, function, matmul, replaced, saved, space_of
from tuner.commands.tune import tune as run_tune
from tuner.failures import Cause, Failure
from tuner.measure.device_worker import DeviceWorker
from tuner.store import Store
from tuner.tuning.fallbacks import fallbacks
from tuner.workspace.budget import Budget

CONV, WIDE = "conv:2x14x14x64,filters=64,kernel=3,f16,nchw", Allowed(slow_pipelines=True)
ENTRY, NAME = "gemm_128x64x96", "128x64x96"
START, WRONG_START = "2.500000e-01", "7.500000e+00"  # of the second product's sums
REPLACED, NO_TIME = "takes its place", "--time=0.001"
MODEL = function(
    "main",
    {"x": "128x128xf32", "w": "128x96xf32", "v": "96x64xf32"},
    matmul("h", "x", "w", 128, 96, 128)
    + replaced(matmul("r", "h", "v", 128, 64, 96), "constant 0.0", f"constant {START}"),
    "r",
    "128x64xf32",
)


def miscompiling(is_wrong=lambda spec: ENTRY not in spec, is_harmed=lambda spec: False):
    """The second product is wrong under the first kind of spec; under the second, in its model."""

    def edit(program, spec):
        is_model = isinstance(program, Path)
        if not (is_wrong(spec or "") or (is_model and is_harmed(spec or ""))):
            return program, spec
        return (program.read_text() if is_model else program).replace(START, WRONG_START), spec

    return tampering(edit)


@pytest.fixture
def tune(invoke):
    """Gives the report, with the second product's result, and the last lines."""

    def run(*more, model=MODEL, **given):
        options = "--device=local-sync", "--trials=1", "--db=db", "--report=report.json"
        done = invoke("tune", saved(model), SLOW_DEFAULT, *options, *more, **given)
        report = json.loads(Path("report.json").read_text())
        (own,) = (dispatch for dispatch in report["dispatches"] if NAME in dispatch["name"])
        return report | {"own": own, "last_lines": done.stdout.splitlines()[-2:]}

    return run


def is_in_spec():
    return ENTRY in Path("tuning_spec.mlir").read_text()


def stored_wins():
    with Store(Path("db")) as store:
        return [win.trial.config for win in store.wins() if NAME in win.dispatch.name]


@pytest.mark.parametrize(
    ("shape", "plain", "scalar"),
    [
        ("gemm:256x128x64,f16", {"TileAndFuse", "VectorDistribute"}, {"TileAndFuseScalar"}),
        (CONV, {"TileAndFuse"}, {"TileAndFuseScalar", "TileAndFuseDirect"}),
    ],
)
def test_every_pipeline_gets_a_try_before_any_gets_a_second(shape, plain, scalar):
    tries = list(fallbacks(space_of(shape, "sm_80", WIDE)))
    first = [tried.knobs["pipeline"] for tried in tries[:4]]
    at = first.index("Recipe")
    assert (set(first[:at]), set(first[at + 1 :])) == (plain, scalar)
    assert len({tried.config for tried in tries}) == len(tries) == 40
    own = [tried for tried in tries if tried.knobs["pipeline"] == "TileAndFuse"]
    assert own[0].knobs["promote"] != own[1].knobs["promote"]
    assert tries[0] not in fallbacks(space_of(shape, "sm_80", WIDE), failed=[tries[0].config])
    assert "TileAndFuseScalar" not in space_of(shape, "sm_80").values_of("pipeline")


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
@pytest.mark.slow
def test_the_scalar_pipelines_compile_beside_the_matrix_cores(target):
    for tried in itertools.islice(fallbacks(space_of(CONV, target, WIDE)), 4):
        assert not isinstance(build(CONV, target, tried.config), Failure), tried.knobs


def test_a_1x1_nchw_filter_is_not_given_the_pipeline_that_swaps_its_sums():
    shape = "conv:2x16x16x64,filters=64,kernel=1,f16"
    assert space_of(f"{shape},nchw", "sm_80").values_of("pipeline") == [
        "TileAndFuseScalar",
        "Recipe",
    ]
    for right in space_of(f"{shape},nhwc", "sm_80"), space_of(f"{shape},nchw", "gfx942"):
        assert "TileAndFuse" in right.values_of("pipeline")


@pytest.mark.slow
def test_a_wrong_default_without_a_right_config_is_the_runs_last_word(tune):
    for limit in [], [NO_TIME]:  # the second run knows it from the store
        report = tune("--no-model-run", *limit, code=1, kernels=miscompiling(lambda spec: True))
        name = report["own"]["name"]
        assert (report["own"]["status"], report["wrong_results"]) == ("failed", [name])
        assert report["last_lines"][0].startswith("This build gives wrong results.")
        assert report["last_lines"][1].strip() == name
        assert f"// Wrong results: {name}" in Path("tuning_spec.mlir").read_text()
    report = tune("--no-model-run")  # what is stored condemns nothing by itself
    assert report["wrong_results"] == [] and REPLACED not in report["own"]["reason"]


@pytest.mark.slow
def test_a_run_that_is_stopped_at_once_knows_a_wrong_default_from_the_store(tune):
    tune("--no-model-run", code=1, kernels=miscompiling(lambda spec: True))

    class Interrupted(DeviceWorker):
        def measure(self, *_, **__):
            raise KeyboardInterrupt

    report = tune("--no-model-run", code=130, worker=Interrupted)
    own = report["own"]
    assert (own["status"], report["wrong_results"]) == ("skipped", [own["name"]])


@pytest.mark.slow
def test_a_second_run_keeps_a_recalled_fallback(tune):
    assert REPLACED in tune(kernels=miscompiling())["own"]["reason"]
    for is_marked in True, False:  # a store of format 5 has no marks
        with closing(sqlite3.connect("db")) as connection, connection:
            connection.execute(
                "UPDATE dispatches SET has_wrong_default = 0 WHERE NOT ?", [is_marked]
            )
        Path("tuning_spec.mlir").unlink()
        report = tune(NO_TIME, kernels=miscompiling())
        assert (report["own"]["status"], report["wrong_results"]) == ("tuned", [])
        assert is_in_spec() and stored_wins()
        assert report["models"][0]["error"]["relative"] < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("top", [1, None])
def test_one_wrong_default_has_the_others_checked_whatever_the_limits(open_workspace, top):
    """Both products are wrong. Without a top, the time runs out as the first is repaired."""
    clock, stages = Clock(), []

    def is_wrong(spec):
        if "match_" in spec and not top:
            clock.now = 2000
        return "match_" not in spec

    workspace = open_workspace(
        saved(MODEL.replace("constant 0.0", f"constant {START}")),
        top=top,
        trials=1,
        no_model_run=True,
        kernels=miscompiling(is_wrong),
        budget=Budget(1000, clock=clock),
        progress=Mock(stage=stages.append),
    )
    assert [REPLACED in result.reason for result in run_tune(workspace).dispatches] == [True, True]
    assert "a default is wrong, so checking 1 more dispatches" in stages


@pytest.mark.slow
def test_a_recalled_entry_that_is_wrong_itself_is_dropped(tune):
    tune("--no-model-run")
    harming = miscompiling(lambda spec: False, is_harmed=lambda spec: ENTRY in spec)
    report = tune(NO_TIME, code=1, kernels=harming)
    assert (report["own"]["status"], report["wrong_results"]) == ("failed", [])
    assert not (is_in_spec() or stored_wins())


@pytest.mark.slow
def test_a_dropped_winner_leaves_its_fallback_in_the_spec_and_the_store(tune):
    tiles = []  # of the first config that is tried, which becomes the fallback

    def has_winner(spec):
        return ENTRY in spec and tiles[0] not in spec

    def is_wrong(spec):
        if ENTRY in spec and not tiles:
            tiles.append(re.search("distribution[^>]*", spec)[0])
        return ENTRY not in spec

    kernels = miscompiling(is_wrong, is_harmed=has_winner)
    report = tune("--trials=2", code=1, kernels=kernels, worker=TwiceTheDefault)
    assert report["own"]["reason"].endswith("its fallback stays")
    assert report["wrong_results"] == [] and is_in_spec()
    (stored,) = stored_wins()
    assert tiles[0] in stored


@pytest.mark.slow
def test_a_default_that_is_wrong_only_in_the_finals_gets_a_fallback(tune):
    defaults = set()

    class FailingOnFreshInputs(DeviceWorker):
        def measure(self, workload, binary, *limits, **more):
            is_redrawn = more.get("samples") == 0
            if is_redrawn and workload.buffers[-1].elements == 128 * 64 and not defaults:
                defaults.add(binary)
            if binary in defaults:
                return Failure(Cause.WRONG_RESULT, "on fresh inputs")
            return super().measure(workload, binary, *limits, **more)

    reason = tune("--no-model-run", worker=FailingOnFreshInputs)["own"]["reason"]
    assert "on fresh inputs" in reason and REPLACED in reason
    assert is_in_spec()


@pytest.mark.slow
def test_a_config_that_races_is_no_fallback(tune):
    class Racing(DeviceWorker):
        def check_repeatable(self, *_):
            return Failure(Cause.WRONG_RESULT, "a race")

    report = tune("--no-model-run", code=1, kernels=miscompiling(), worker=Racing)
    assert "10 configs from all its pipelines fail too" in report["own"]["reason"]
    assert report["wrong_results"] == [report["own"]["name"]]
