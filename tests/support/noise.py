"""Made-up timings from a noisy machine."""

import numpy as np


def noisy_rounds(rng, gain, noise, rounds=100, luck=0.0):
    """The machine's speed swings tenfold from round to round, and its noise has heavy tails."""
    speed = 10 ** rng.uniform(0, 1, (rounds, 1))
    times = speed * np.exp(noise * rng.standard_t(3, (rounds, 2))) * [gain, 1]
    return (times * [np.exp(luck * rng.standard_normal()), 1]).tolist()
