"""Rewrites, and wins over a start spec, on their way through the store."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from candidates.mlir.sequences import APPLIED_MARK
from tests.support.programs import dispatch_of, replaced, saved, space_of, spec_of
from tests.tuner.rewrites.test_rewrites import LINEAR, MODEL
from tuner.compiler.iree_compile import executable
from tuner.device.workload import KernelTime
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark
from tuner.options import Options
from tuner.results.timings import Timings
from tuner.store import Piece, Store
from tuner.tuning import finals
from tuner.workspace.budget import Budget

GEMM, SPEC = "gemm:32x64x16,f32,nn", Path("tuning_spec.mlir")


@pytest.fixture
def timed(monkeypatch):
    """Kernels are verified as ever, and take the time that a test gives them."""
    measure = Benchmark.measure
    monkeypatch.setattr(finals, "_ROUNDS", (1, 9))

    def by(time_us):
        def scripted(self, runner, kernel, *limits, **options):
            result = measure(self, runner, kernel, samples=0)
            return result if isinstance(result, Failure) else [KernelTime(time_us(self, kernel))]

        monkeypatch.setattr(Benchmark, "measure", scripted)

    return by


@pytest.fixture
def run(invoke):
    def report(command, *arguments, code=0):
        device = [] if command == "export" else ["--device=local-sync", "--no-model-run"]
        return json.loads(invoke(command, *arguments, *device, "--json", code=code).stdout)

    return report


def favouring_rewrites(benchmark, kernel):
    """A piece gains by any config, and the whole only by a rewrite."""
    is_tuned_piece = " of " in benchmark.dispatch.name and kernel != benchmark.default
    return 1.0 if b"piece_0" in kernel.binary or is_tuned_piece else 3.0


def configured(model, flags):
    command = [executable(), model, *flags, "--compile-to=executable-configurations"]
    output = subprocess.check_output(command, text=True)
    return re.sub(r"tuning_spec_mlirbc = \S+ : \w+<\w+>", "", output)  # the file's own bytes


@pytest.mark.parametrize(("text", "option"), [(MODEL, "--split-k"), (LINEAR, "--pad")], ids="sp")
def test_a_rewrite_is_exported_as_it_was_tuned(run, invoke, timed, text, option):
    timed(favouring_rewrites)
    model = saved(text)
    tuned = run("tune", model, option, "--trials=2", "--top=1")
    exported = run("export", "-o", "exported.mlir")
    (result,), (rewrite,) = tuned["dispatches"], exported["rewrites"]
    assert rewrite["knobs"] == result["rewrite"]["knobs"]
    assert (rewrite["default_us"], rewrite["tuned_us"], exported["left_out"]) == (3, 1, [])
    expected = configured(model, tuned["apply_flags"])
    assert APPLIED_MARK in expected
    assert configured(model, exported["apply_flags"]) == expected

    without = invoke("tune", model, "--no-rewrites", "--trials=1", "--top=1", "--device=local-sync")
    assert "match_rewrite_0. The old one is kept" in without.output


def test_a_stored_rewrite_lasts_until_it_loses_a_race(run, timed, invoke, monkeypatch):
    timed(favouring_rewrites)
    common = "tune", saved(MODEL), "--trials=1"
    run(*common, "--split-k")
    first = SPEC.read_text()
    assert "--no-rewrites takes none" in invoke("export", "--no-rewrites", code=2).stderr

    with monkeypatch.context() as patch:
        patch.setattr(Budget, "remaining_s", 0)
        stopped = run(*common, "--split-k")
    for report in stopped, run(*common):
        result = report["dispatches"][0]
        assert (result["reason"], result["tuned_us"]) == ("as an earlier run confirmed", 1)
        assert (report["proven"], result["rewrite"]["kind"]) == (True, "split-k")
    assert SPEC.read_text() == first

    timed(lambda benchmark, kernel: 9.0 if b"piece_0" in kernel.binary else 3.0)
    assert run(*common, "--split-k")["dispatches"][0]["rewrite"] is None
    with Store(Options().db) as store:
        assert store.rewrites() == {}


def test_a_stored_rewrite_is_used_only_as_it_was_verified(run, timed, invoke):
    timed(favouring_rewrites)
    model = saved(MODEL)
    run("tune", model, "--split-k", "--trials=1")
    with Store(Options().db) as store:
        ((whole, sound),) = store.rewrites().items()
    piece = next(each for each in sound.pieces if each.trial)
    other_binary = replace(sound.score, digest="another binary")

    def store_as(**changes):
        with Store(Options().db) as store:
            store.save_rewrite(whole.id, replace(sound, **changes))

    for changes, reason in [
        ({"score": None}, "without its kernels' digests"),
        ({"spec": replaced(sound.spec, "arith.addf", "arith.subf")}, "does not hold split-K"),
        ({"label": "split-K in 4 parts"}, "does not hold split-K"),
        (
            {"pieces": (replace(piece, score=other_binary),), "score": other_binary},
            "verified kernel",
        ),
    ]:
        store_as(**changes)
        assert reason in invoke("export", code=2).stderr
        result = run("tune", model, "--trials=1")["dispatches"][0]
        assert (result["rewrite"], reason in result["reason"]) == (None, True)

    # A spec can run any pass, so nothing of a stored one may reach the compiler.
    loop = "%updated = transform.foreach_match"
    *_, line = (e for e in sound.spec.splitlines() if loop.split()[-1] in e)
    handle = line.split(" in ")[1].split()[0]
    extra = f'transform.apply_registered_pass "no-such-pass" to {handle}'
    extra = f"%extra = {extra} : (!transform.any_op) -> !transform.any_op\n"
    head, _, tail = sound.spec.rpartition(line)
    store_as(spec=head + extra + line + tail)
    assert run("export")["rewrites"]
    assert "no-such-pass" not in SPEC.read_text()
    compared = json.loads(invoke("compare", model, "--device=local-sync", "--json").stdout)
    assert compared["dispatches"][0]["is_rewritten"]

    store_as(pieces=(*sound.pieces, Piece(whole)))
    with Store(Options().db) as store:
        store.save_win(whole.id, piece.trial, replace(sound.score, timings=Timings(3, 2)))
    assert "would reach one of its pieces" in invoke("export", code=2).stderr


def test_rewrites_of_separate_runs_share_a_spec(run, timed, invoke):
    timed(favouring_rewrites)
    shapes = "gemm:8x8x160,f32,nn", "gemm:8x8x160,f32,nn,relu", "gemm:8x24x160,f32,nn"
    for shape in shapes:
        run("tune", shape, "--split-k", "--trials=1")
    exported = run("export")
    assert (len(exported["rewrites"]), exported["entries"], exported["left_out"]) == (3, 2, [])
    checked = json.loads(invoke("check", SPEC, *shapes, "--json").stdout)["entries"]
    assert sorted(each["applied"] for each in checked if each["is_rewrite"]) == [1, 2]


@pytest.mark.parametrize("default_us", [4.0, 1.0], ids=["beats the default", "does not"])
def test_a_win_over_a_start_spec_is_stored_with_its_gain_over_the_default(
    run, timed, open_measurer, default_us
):
    start = saved(spec_of(GEMM, "host", space_of(GEMM).candidate(9).config), "start.mlir")
    _, measurer = open_measurer(GEMM)
    harness, default = measurer.builder.default_of(dispatch_of(GEMM)).result()
    times_us = {default.digest: default_us}
    times_us[measurer.builder.build(harness, Path(start).read_text()).digest] = 8.0
    timed(lambda benchmark, kernel: times_us.get(kernel.digest, 2.0))
    (won,) = run("tune", GEMM, "--trials=2", f"--start-spec={start}")["dispatches"]
    assert (won["default_us"], won["tuned_us"]) == (8, 2)
    if default_us < 2:
        assert "the store does not keep it, because it does not beat" in won["reason"]
        with Store(Options().db) as store:
            assert store.wins() == []
        return
    (exported,) = run("export")["dispatches"]
    assert (exported["default_us"], exported["winner"]) == (4, won["winner"])
    (upgraded,) = run("upgrade", GEMM)["dispatches"]
    assert (upgraded["earlier"]["fate"], upgraded["earlier"]["speedup"]) == ("held", 2)
    assert upgraded["winner"] == won["winner"]


def test_a_rewrite_that_beats_a_start_spec_is_stored(run, timed):
    timed(favouring_rewrites)
    shape = "gemm:8x8x160,f32,nn"
    start = saved(spec_of(shape, "host", space_of(shape).candidate(3).config), "start.mlir")
    run("tune", shape, "--split-k", "--trials=1", f"--start-spec={start}")
    assert [each["kind"] for each in run("export")["rewrites"]] == ["split-k"]
    (upgraded,) = run("upgrade", shape)["dispatches"]
    assert (upgraded["earlier"]["fate"], upgraded["rewrite"]["kind"]) == ("held", "split-k")


def test_a_run_forgets_only_a_win_that_it_could_have_raced(run, timed, monkeypatch):
    def stored_after_a_run():
        run("tune", GEMM, "--trials=2")
        with Store(Options().db) as store:
            return len(store.wins())

    timed(lambda benchmark, kernel: 3.0 if kernel == benchmark.default else 1.0)
    assert stored_after_a_run() == 1
    timed(lambda benchmark, kernel: 3.0)
    with monkeypatch.context() as patch:  # the CPU has no recipes for an option to rule out
        patch.setattr("tuner.store.restore.why_not_allowed", lambda *_: "its win is a recipe")
        assert stored_after_a_run() == 1
    assert stored_after_a_run() == 0
