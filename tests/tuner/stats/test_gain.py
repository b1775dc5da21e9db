import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import dispatch_of
from tuner.commands.check.baseline import read_baseline
from tuner.commands.check.judging import CPU_PACE, GPU_PACE, Call, is_settled, judge_sittings
from tuner.device import timers
from tuner.errors import InputError
from tuner.options import load_options
from tuner.program.fingerprint import fingerprint
from tuner.stats.gain import Gain

GEMM, DYNAMIC = "gemm:32x64x16,f32,nn", "gemm:?x64x16,f32,nn"


def sitting(rng, gain, noise, rounds=100, luck=0.0):
    """The machine's speed swings tenfold from round to round, and its noise has heavy tails."""
    speed = 10 ** rng.uniform(0, 1, (rounds, 1))
    times = speed * np.exp(noise * rng.standard_t(3, (rounds, 2))) * [gain, 1]
    return (times * [np.exp(luck * rng.standard_normal()), 1]).tolist()


def calls(gain, noise, pace, luck=0.0, runs=100):
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        expected, sittings = Gain.of(sitting(rng, 2, noise, rounds=600)), []
        while len(sittings) < pace.most_sittings:
            sittings.append(sitting(rng, gain, noise, luck=luck))
            if is_settled(sittings, expected, 0.1, pace):
                break
        found.append(judge_sittings(sittings, expected, 0.1, pace))
    return {call: found.count(call) / runs for call in Call}


@pytest.mark.parametrize("rounds", [7, 21, 100])
def test_the_interval_holds_the_true_gain(rounds):
    rng = np.random.default_rng(0)
    gains = [Gain.of(sitting(rng, 2, 0.2, rounds)) for _ in range(500)]
    assert 0.94 <= np.mean([each.low <= 2 <= each.high for each in gains]) < 1


@pytest.mark.parametrize(("noise", "luck"), [(0.01, 0), (0.15, 0), (0.05, 0.04)])
@pytest.mark.parametrize("pace", [GPU_PACE, CPU_PACE])
def test_an_unchanged_gain_holds_and_a_real_slowdown_is_caught(pace, noise, luck):
    unchanged = calls(2, noise, pace, luck)
    assert (unchanged[Call.REGRESSED], unchanged[Call.HOLDS] > 0.95) == (0, True)
    assert calls(2 / 1.25, noise, pace, luck)[Call.REGRESSED] > 0.95


def test_a_machine_that_is_too_noisy_raises_no_alarm():
    found = calls(2, noise=1.5, pace=GPU_PACE, runs=40)
    assert (found[Call.REGRESSED], found[Call.UNCLEAR] > 0.7) == (0, True)


@pytest.mark.parametrize("rival_us", [100, 5_000, 8_000, 50_000])
@pytest.mark.parametrize("own_us", [100, 3_000, 50_000])
def test_rivals_keep_the_best_of_equally_many_batches(own_us, rival_us):
    def batches(estimate_us):
        sizes = []
        timers.take_sample(timers.HostTimer(), sizes.append, estimate_us, rival_us)
        return np.count_nonzero(sizes)

    assert batches(own_us) == batches(rival_us)


@pytest.mark.parametrize("given", ["5%", " 5 %", "5", "0.05", ".05", 5, 0.05])
def test_a_tolerance_may_be_a_percentage_or_a_fraction(given):
    assert load_options({"tolerance": given}).tolerance == 0.05


def test_a_fingerprint_tells_what_a_dispatch_computes():
    others = ",relu", ",silu", ",bias", ",out=f16"
    shapes = GEMM, "gemm:32x64x16,f32,nt", DYNAMIC, *(GEMM + each for each in others)
    assert len({fingerprint(dispatch_of(each)) for each in shapes}) == len(shapes)


def baseline(*rows, encoding="utf-8", **fields):
    rows = [{"name": GEMM, "default_us": 4, "tuned_us": 2} | each for each in rows]
    text = json.dumps({"format": 1, "device": "CPU", "dispatches": rows} | fields, indent=1)
    Path("baseline.json").write_text(text, encoding, newline="\r\n")
    return read_baseline(Path("baseline.json"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_figure_is_found_by_its_fingerprint_and_else_by_its_name(encoding):
    dispatch = dispatch_of(GEMM)
    renamed = {"name": "renamed", "fingerprint": fingerprint(dispatch), "tuned_us": 1}
    assert baseline({}, renamed, encoding=encoding).gain_of(dispatch).speedup == 4
    assert baseline({"fingerprint": "other"}).gain_of(dispatch).speedup == 2
    assert baseline({"problem": {"m": 1}}).gain_of(dispatch) is None
    at_other_sizes = {"name": DYNAMIC, "sizes": [{"operands": [7]}]}
    assert baseline(at_other_sizes).gain_of(dispatch_of(DYNAMIC)) is None


def test_an_interval_follows_times_that_were_edited():
    row = {"tuned_us": 1, "speedup": 9, "speedup_low": 1, "speedup_high": 4}
    gain = baseline(row).gain_of(dispatch_of(GEMM))
    assert (gain.low, gain.speedup, gain.high) == (2, 4, 8)


@pytest.mark.parametrize(
    ("row", "fields", "cause"),
    [
        ({}, {"format": 2}, "has format 2"),
        ({}, {"device": None}, "no times from a device"),
        ({"tuned_us": 0}, {}, "tuned_us of"),
        ({"default_us": "4"}, {}, "default_us of"),
        ({"name": 1}, {}, "without a name"),
    ],
)
def test_a_bad_baseline_is_refused_with_the_cause(row, fields, cause):
    with pytest.raises(InputError, match=cause):
        baseline(row, **fields)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("operands"), inner),
    max_leaves=4,
)
FIELDS = "default_us tuned_us speedup speedup_low speedup_high sizes problem fingerprint".split()  # noqa: SIM905


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(FIELDS), ANYTHING, max_size=3))
def test_any_edit_of_a_baseline_gives_a_usable_figure_or_an_error(row):
    try:
        gain = baseline(row).gain_of(dispatch_of(GEMM))
    except InputError:
        return
    if gain:
        least, most = Gain.exactly(1, 1).slowdown_from(gain)
        assert 0 < least <= most
