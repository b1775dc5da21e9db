import numpy as np
import pytest

from tests.support.noise import noisy_rounds
from tuner.commands.check.judging import CPU_PACE, GPU_PACE, Call, is_settled, judge_sittings
from tuner.stats.gain import Gain

pytestmark = pytest.mark.slow


def calls(gain, noise, pace, luck=0.0, runs=100):
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        expected, sittings = Gain.of(noisy_rounds(rng, 2, noise, rounds=600)), []
        while len(sittings) < pace.most_sittings:
            sittings.append(noisy_rounds(rng, gain, noise, luck=luck))
            if is_settled(sittings, expected, 0.1, pace):
                break
        found.append(judge_sittings(sittings, expected, 0.1, pace))
    return {call: found.count(call) / runs for call in Call}


@pytest.mark.parametrize(("noise", "luck"), [(0.01, 0), (0.15, 0), (0.05, 0.04)])
@pytest.mark.parametrize("pace", [GPU_PACE, CPU_PACE])
def test_an_unchanged_gain_holds_and_a_real_slowdown_is_caught(pace, noise, luck):
    unchanged = calls(2, noise, pace, luck)
    assert (unchanged[Call.REGRESSED], unchanged[Call.HOLDS] > 0.95) == (0, True)
    assert calls(2 / 1.25, noise, pace, luck)[Call.REGRESSED] > 0.95


def test_a_machine_that_is_too_noisy_raises_no_alarm():
    found = calls(2, noise=1.5, pace=GPU_PACE, runs=40)
    assert (found[Call.REGRESSED], found[Call.UNCLEAR] > 0.7) == (0, True)
