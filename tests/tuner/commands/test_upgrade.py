import json
import os
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from candidates.spec.library.summary import summarize
from tests.support.parts import TwiceTheDefault
from tests.support.programs import EASY_WIN, SLOW_DEFAULT, saved
from tests.support.specs import EARLIER_SPEC
from tuner.compiler.iree_compile import iree_version

PREVIOUS_IREE = Path(sys.prefix, "previous-iree")
COMMON = "--device=local-sync", "--db=results.db", "--json"
SHAPES = [f"gemm:{m}x64x16,f32,nn" for m in (32, 48, 64)]
SPEC = Path("tuning_spec.mlir")


def execute(script):
    with closing(sqlite3.connect("results.db")) as connection:
        connection.executescript(script)


@pytest.mark.slow
@pytest.mark.skipif(not PREVIOUS_IREE.is_dir(), reason="scripts/test installs the previous IREE")
def test_a_winner_and_its_baseline_carry_over_between_two_releases(cli, invoke, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(PREVIOUS_IREE), prepend=os.pathsep)
        old = json.loads(cli("tune", *EASY_WIN, *COMMON, "--trials=2", "--report=old.json").stdout)
    if old["iree_version"] == iree_version():
        pytest.skip("the previous IREE is the installed one")
    (before,), lenient = old["dispatches"], "--tolerance=1000%"
    assert before["speedup_low"] < before["speedup_high"]

    new = json.loads(invoke("upgrade", *EASY_WIN, *COMMON, lenient).stdout)
    (after,) = new["dispatches"]
    assert (after["earlier"]["fate"], after["trials"], new["proven"]) == ("held", 1, True)
    assert after["earlier"]["iree_version"] == old["iree_version"]
    assert after["winner"]["knobs"] == before["winner"]["knobs"]
    assert after["fingerprint"] == before["fingerprint"]
    assert f"with IREE {iree_version()}." in SPEC.read_text()

    checked = invoke("check", SPEC, *EASY_WIN, *COMMON, lenient, "--baseline=old.json")
    (timed,) = json.loads(checked.stdout)["dispatches"]
    assert (timed["status"], timed["baseline_speedup"]) == (
        "passed",
        pytest.approx(before["speedup"], rel=1e-12),
    )


@pytest.mark.slow
def test_only_winners_that_broke_or_slowed_are_retuned(invoke):
    invoke = partial(invoke, worker=TwiceTheDefault)
    invoke("tune", *SHAPES, *COMMON, "--trials=1")
    # As an earlier IREE with another syntax would have left it, before there were fingerprints.
    execute(f"""
        UPDATE dispatches SET iree_version = '3.0.0', key = id, ir = 'old', fingerprint = '';
        UPDATE trials SET config = 'old';
        UPDATE wins SET default_us = 9
          WHERE dispatch_id = (SELECT id FROM dispatches WHERE name = '{SHAPES[1]}');
        UPDATE trials SET knobs = '{{"gone": 1}}'
          WHERE dispatch_id = (SELECT id FROM dispatches WHERE name = '{SHAPES[2]}');""")
    before = SPEC.read_text()
    assert "no winner" in invoke("upgrade", *SHAPES, *COMMON, SLOW_DEFAULT, code=2).stderr
    assert "left as it was" in invoke("upgrade", *SHAPES, *COMMON, "--time=0.001").stderr
    assert SPEC.read_text() == before

    report = json.loads(invoke("upgrade", *SHAPES, "gemm:8x8x8,f32", *COMMON, "--trials=2").stdout)
    *known, unknown = report["dispatches"]
    assert [
        (result["earlier"]["fate"], result["trials"], result["status"]) for result in known
    ] == [
        ("held", 1, "tuned"),
        ("slowed", 2, "tuned"),
        ("broke", 2, "tuned"),
    ]
    assert (unknown["status"], unknown["trials"]) == ("skipped", 0)
    assert len(summarize(SPEC.read_text())) == 3
    assert not list(Path().glob("*.old*"))

    whole = SPEC.read_text()
    again = invoke("upgrade", *SHAPES[1:], *COMMON, "--trials=2")
    reviews = [dispatch["earlier"] for dispatch in json.loads(again.stdout)["dispatches"]]
    assert [(review["fate"], review["iree_version"]) for review in reviews] == [
        ("held", iree_version())
    ] * 2
    assert "nothing in place of match_2_gemm_32x64x16" in again.stderr
    assert Path(f"{SPEC}.old").read_text() == whole


def test_without_a_store_nothing_is_written(invoke):
    saved(EARLIER_SPEC, SPEC.name)
    assert "no results store" in invoke("upgrade", SHAPES[0], *COMMON, code=2).stderr
    assert (SPEC.read_text(), Path("results.db").exists()) == (EARLIER_SPEC, False)
