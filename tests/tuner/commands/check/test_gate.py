import numpy as np
import pytest

from tests.support.noise import noisy_rounds
from tuner.commands.check.findings import DispatchStatus
from tuner.commands.check.gate import Gate
from tuner.measure.policy import CPU, GPU
from tuner.stats.gain import Gain

pytestmark = pytest.mark.slow


def shares(gain, noise, policy, luck=0.0, checks=100):
    """Of each status, over many checks against a baseline of 2x."""
    rng, gate, found = np.random.default_rng(0), Gate(0.1, policy), []
    for _ in range(checks):
        expected, runs = Gain.of(noisy_rounds(rng, 2, noise, rounds=600)), []
        while not (runs and gate.has_enough(runs, expected)):
            runs.append(noisy_rounds(rng, gain, noise, luck=luck))
        found.append(gate.judge_runs(runs, expected))
    return {status: found.count(status) / checks for status in DispatchStatus}


@pytest.mark.parametrize(("noise", "luck"), [(0.01, 0), (0.15, 0), (0.05, 0.04)])
@pytest.mark.parametrize("policy", [GPU, CPU], ids=["GPU", "CPU"])
def test_an_unchanged_gain_holds_and_a_real_slowdown_is_caught(policy, noise, luck):
    unchanged = shares(2, noise, policy, luck)
    assert (unchanged["regressed"], unchanged["passed"] > 0.95) == (0, True)
    assert shares(2 / 1.25, noise, policy, luck)["regressed"] > 0.95


def test_a_machine_that_is_too_noisy_raises_no_alarm():
    found = shares(2, noise=1.5, policy=GPU, checks=40)
    assert (found["regressed"], found["inconclusive"] > 0.7) == (0, True)
