import numpy as np
import pytest

from tests.support.noise import noisy_rounds
from tuner.stats.gain import Gain, is_real_gain


@pytest.mark.parametrize("rounds", [7, 21, 100])
def test_the_interval_holds_the_true_gain(rounds):
    rng = np.random.default_rng(0)
    gains = [Gain.of(noisy_rounds(rng, 2, 0.2, rounds)) for _ in range(500)]
    assert 0.94 <= np.mean([gain.low <= 2 <= gain.high for gain in gains]) < 1


def share_of_wins(gain, noise):
    rng = np.random.default_rng(0)
    rounds = np.exp(noise * rng.standard_t(3, (1000, 2, 21)))
    return np.mean([is_real_gain(default * gain, tuned) for default, tuned in rounds])


@pytest.mark.parametrize("noise", [0.001, 0.03, 0.3])
def test_noise_alone_does_not_win(noise):
    assert share_of_wins(1.0, noise) <= 0.005


def test_a_gain_must_be_worth_having_and_stand_clear_of_the_noise():
    assert share_of_wins(1.01, noise=0.0001) == 0
    assert share_of_wins(1.05, noise=0.003) == 1
    assert share_of_wins(1.05, noise=0.3) < 0.05
