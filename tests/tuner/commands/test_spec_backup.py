"""No command loses a spec's entries."""

from pathlib import Path

import pytest

from candidates.spec.writer import render_spec
from tests.support.parts import TwiceTheDefault
from tests.support.programs import EASY_WIN, dispatch_of, saved
from tests.support.scripted import timing
from tests.support.specs import (
    OP,
    config_of,
    foreign,
    header,
    ours,
    without_matchers,
)
from tuner.commands.spec_backup import write_spec
from tuner.results.entry import Entry
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Score, Trial

A, B = "gemm:32x64x16,f32,nn", "gemm:48x64x16,f32,nn"
OUT, CPU = Path("out"), "--device=local-sync"


def copies():
    return sorted(path.name for path in Path().glob("*.old*"))


def renamed(rank=0):
    """Another's entry with just the tests of ours."""
    return ours(A, rank=rank).replace("@match_0_", "@mine_")


def stricter(spec):
    test = f'transform.match.operation_name %arg0 ["linalg.matmul"] : {OP}\n    '
    return spec.replace("transform.iree.match.dims_equal", f"{test}transform.iree.match.dims_equal")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (lambda: ours(A, B), lambda: ours(B, A)),
        (ours, lambda: ours(A)),
        (lambda: ours(A, header=header(version="3.13")), lambda: ours(A, rank=1, header=header())),
        (lambda: ours(A, header=header()), lambda: stricter(ours(A, rank=1, header=header()))),
        (renamed, lambda: ours(A).replace("%arg0", "%op")),
        (lambda: foreign(m=32, n=64, k=16), lambda: ours(A)),
    ],
)
def test_no_copy_is_kept_if_nothing_is_lost(old, new):
    assert write_spec(Path(saved(old(), "out")), new()) is None
    assert (OUT.read_text(), copies()) == (new(), [])


@pytest.mark.parametrize(
    ("old", "loss"),
    [
        (lambda: ours(A, B, header=header()), "nothing in place of match_1_gemm_48x64x16_f32."),
        (foreign, "nothing in place of mine"),  # which takes more than the one op
        (lambda: renamed(rank=1), "another config in place of mine"),
        (lambda: ours(A, rank=1, header=header("gfx942")), "another config in place of match_0"),
        (lambda: ours(A, rank=1, header=header(device="other")), "another config"),
        (lambda: ours(A, rank=1, header=header(flags=["--iree-opt-level=O3"])), "another config"),
        (lambda: without_matchers(config_of(A)), "cannot be compared"),
        (lambda: foreign().replace("match.dims", "match.gone"), "cannot be compared"),
    ],
)
def test_a_spec_whose_entries_would_be_lost_is_kept_once_beside_earlier_copies(old, loss):
    saved("earlier", "out.old")
    for _ in range(2):
        message = write_spec(Path(saved(old(), "out")), ours(A, header=header()))
        assert loss in message
        assert message.endswith("kept as out.old1.")
    assert [Path(copy).read_text() for copy in copies()] == ["earlier", old()]


@pytest.mark.parametrize(
    ("shape", "tuned_us", "is_lost"),
    [(A, 20, False), (A, 26, False), (A, 80, True), (f"{A},bias", 20, True)],
)
def test_a_spec_is_kept_if_tuning_again_gains_less_or_for_other_dispatches(
    shape, tuned_us, is_lost
):
    def tuned(shape, rank, tuned_us):
        trial = Trial({}, config_of(A, rank), Outcome.MEASURED, tuned_us)
        entry = Entry(trial, {dispatch_of(shape): Score(Timings(100, tuned_us), "")})
        return render_spec([entry.for_spec()], header())

    message = write_spec(Path(saved(tuned(A, 0, 25), "out")), tuned(shape, 1, tuned_us))
    assert len(copies()) == is_lost == ("another config in place of match_0" in (message or ""))


def test_merge_keeps_the_output_that_it_does_not_take_in(invoke):
    saved(ours(A), "a"), saved(ours(B), "out")
    assert "kept as" not in invoke("merge", "a", "out", "-o", "out").stdout
    both = OUT.read_text()
    assert "in place of match_0_gemm_48x64x16" in invoke("merge", "a", "-o", "out").stdout
    assert Path("out.old").read_text() == both


@pytest.mark.slow
def test_a_run_without_a_win_keeps_the_entries_of_the_one_before(invoke):
    command = "tune", CPU, "--trials=2", "-o", saved("", "out"), "--report", saved("", "report")
    for _ in range(2):
        invoke(*command, *EASY_WIN, worker=TwiceTheDefault)
    won = OUT.read_text()
    assert not copies()

    done = invoke(*command, A, worker=timing(lambda _, __, is_default: 2 if is_default else 4))
    assert "nothing in place of match_0_gemm_128x128x128" in done.stdout
    assert "@match_" not in OUT.read_text()
    assert [Path(name).read_text() for name in copies()] == [won]
