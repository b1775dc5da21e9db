import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import dispatch_of
from tuner.commands.check.baseline import read_baseline
from tuner.errors import InputError
from tuner.program.fingerprint import fingerprint
from tuner.stats.gain import Gain

pytestmark = pytest.mark.slow

GEMM, DYNAMIC = "gemm:32x64x16,f32,nn", "gemm:?x64x16,f32,nn"


def baseline(*rows, encoding="utf-8", **fields):
    rows = [{"name": GEMM, "default_us": 4, "tuned_us": 2} | row for row in rows]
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
