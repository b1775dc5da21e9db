"""Rewrites, and wins over a start spec, on their way through the store."""

import json
import re
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from candidates.mlir.sequences import APPLIED_MARK
from candidates.spaces.recipes import best_recipes
from tests.support.programs import dispatch_of, replaced, saved, space_of, spec_of
from tests.support.rewrites import LINEAR, MODEL
from tests.support.scripted import timing
from tuner.compiler.iree_compile import executable
from tuner.options import Options
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Trial
from tuner.store import Piece, Store

pytestmark = pytest.mark.slow
GEMM, SPEC = "gemm:32x64x16,f32,nn", Path("tuning_spec.mlir")


def favouring_rewrites(workload, binary, is_default):
    """A piece gains by any config, and the whole only by a rewrite."""
    return 1.0 if b"piece_0" in binary or (not is_default and is_piece(workload)) else 3.0


def is_piece(workload):
    """Whether it is a product's, but has neither K that these tests' own products have."""
    inputs = [buffer.elements for buffer in workload.buffers if not buffer.expected]
    output = next(buffer.elements for buffer in workload.buffers if buffer.expected)
    return len(inputs) > 1 and inputs[0] * inputs[1] / output not in (160**2, 19**2)


@pytest.fixture
def invoke(invoke):
    """Kernels are verified as ever, and take the time that a test gives them."""
    return lambda *arguments, time_us=favouring_rewrites, code=0: invoke(
        *arguments, code=code, worker=timing(time_us)
    )


@pytest.fixture
def run(invoke):
    def report(command, *arguments, **given):
        device = [] if command == "export" else ["--device=local-sync", "--no-model-run"]
        return json.loads(invoke(command, *arguments, *device, "--json", **given).stdout)

    return report


def configured(model, flags):
    command = [executable(), model, *flags, "--compile-to=executable-configurations"]
    output = subprocess.check_output(command, text=True)
    return re.sub(r"tuning_spec_mlirbc = \S+ : \w+<\w+>", "", output)  # the file's own bytes


@pytest.mark.parametrize(("text", "option"), [(MODEL, "--split-k"), (LINEAR, "--pad")], ids="sp")
def test_a_rewrite_is_exported_as_it_was_tuned(run, invoke, text, option):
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


def test_a_stored_rewrite_lasts_until_it_loses_a_race(run, invoke):
    common = "tune", saved(MODEL), "--trials=1"
    run(*common, "--split-k")
    first = SPEC.read_text()
    assert "--no-rewrites takes none" in invoke("export", "--no-rewrites", code=2).stderr

    stopped = run(*common, "--split-k", "--time=0.001")
    for report in stopped, run(*common):
        result = report["dispatches"][0]
        assert (result["reason"], result["tuned_us"]) == ("as an earlier run confirmed", 1)
        assert (report["proven"], result["rewrite"]["kind"]) == (True, "split-k")
    assert SPEC.read_text() == first

    def losing(_, binary, __):
        return 9.0 if b"piece_0" in binary else 3.0

    assert run(*common, "--split-k", time_us=losing)["dispatches"][0]["rewrite"] is None
    with Store(Options().db) as store:
        assert store.rewrites() == {}


def test_a_stored_rewrite_is_used_only_as_it_was_verified(run, invoke):
    model = saved(MODEL)
    run("tune", model, "--split-k", "--trials=1")
    with Store(Options().db) as store:
        ((whole, sound),) = store.rewrites().items()
    piece = next(piece for piece in sound.pieces if piece.trial)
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
    *_, line = (line for line in sound.spec.splitlines() if loop.split()[-1] in line)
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


def test_rewrites_of_separate_runs_share_a_spec(run, invoke):
    shapes = "gemm:8x8x160,f32,nn", "gemm:8x8x160,f32,nn,relu", "gemm:8x24x160,f32,nn"
    for shape in shapes:
        run("tune", shape, "--split-k", "--trials=1")
    exported = run("export")
    assert (len(exported["rewrites"]), exported["entries"], exported["left_out"]) == (3, 2, [])
    checked = json.loads(invoke("check", SPEC, *shapes, "--json").stdout)["entries"]
    assert sorted(entry["applied"] for entry in checked if entry["is_rewrite"]) == [1, 2]


@pytest.mark.parametrize("default_us", [4.0, 1.0], ids=["beats the default", "does not"])
def test_a_win_over_a_start_spec_is_stored_with_its_gain_over_the_default(
    run, open_measurer, default_us
):
    start = saved(spec_of(GEMM, "host", space_of(GEMM).candidate(9).config), "start.mlir")
    _, measurer = open_measurer(GEMM)
    harness, default = measurer.builder.default_of(dispatch_of(GEMM)).result()
    times_us = {default.binary: default_us}
    times_us[measurer.builder.build(harness, Path(start).read_text()).binary] = 8.0
    run = partial(run, time_us=lambda _, binary, __: times_us.get(binary, 2.0))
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


def test_a_rewrite_that_beats_a_start_spec_is_stored(run):
    shape = "gemm:8x8x160,f32,nn"
    start = saved(spec_of(shape, "host", space_of(shape).candidate(3).config), "start.mlir")
    run("tune", shape, "--split-k", "--trials=1", f"--start-spec={start}")
    assert [rewrite["kind"] for rewrite in run("export")["rewrites"]] == ["split-k"]
    (upgraded,) = run("upgrade", shape)["dispatches"]
    assert (upgraded["earlier"]["fate"], upgraded["rewrite"]["kind"]) == ("held", "split-k")


def test_a_run_forgets_only_a_win_that_it_could_have_raced(run):
    def stored_after_a_run(candidate_us):
        run(
            "tune",
            GEMM,
            "--trials=2",
            time_us=lambda _, __, is_default: 3.0 if is_default else candidate_us,
        )
        with Store(Options().db) as store:
            return store.wins()

    def store_as_winner(trial):
        with Store(Options().db) as store:
            store.save_win(win.dispatch.id, store.save(win.dispatch.id, trial), win.score)

    (win,) = stored_after_a_run(1.0)
    space = space_of("gemm:128x128x64,f16,nt", "sm_80")
    recipe = space.candidate(*best_recipes(space, 1))  # which no run on the CPU is allowed
    store_as_winner(Trial(recipe.knobs, recipe.config, Outcome.MEASURED, 1.0))
    assert len(stored_after_a_run(3.0)) == 1
    store_as_winner(win.trial)
    assert stored_after_a_run(3.0) == []
