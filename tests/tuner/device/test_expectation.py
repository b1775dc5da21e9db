"""What an output of a model may differ by, and whether it would show a wrong kernel."""

import numpy as np

from tuner.device.expectation import Evidence, Expectation

VALUES = np.linspace(1, 2, 100)


def expecting(values, again=None, contrast=None, tolerance=0.001):
    return Expectation.of([values], [values if again is None else again], contrast, tolerance)


def test_an_outputs_noise_excuses_only_that_output():
    assert not expecting(VALUES, again=VALUES * 1.1).judge([VALUES * 1.2]).is_wrong
    assert expecting(VALUES).judge([VALUES * 1.2]).is_wrong


def test_an_output_tells_only_if_other_inputs_change_it():
    assert expecting(VALUES, contrast=VALUES[::-1]).evidence is Evidence.SENSITIVE
    assert expecting(VALUES, contrast=VALUES * 1.0001).evidence is Evidence.INSENSITIVE


def test_a_masks_infinities_are_no_overflow():
    masked, other = (np.where(VALUES > 1.5, -np.inf, values) for values in (VALUES, -VALUES))
    assert expecting(masked, contrast=other).judge([masked * 1.1]).is_wrong
    assert expecting(masked, contrast=other[::-1]).evidence is Evidence.NOT_FINITE


def test_an_argmax_may_flip_in_a_few_places_only():
    tokens = np.arange(64)
    expected = expecting(tokens, contrast=tokens[::-1], tolerance=0.02)
    assert not expected.judge([np.where(tokens < 3, 1000, tokens)]).is_wrong
    assert expected.judge([np.where(tokens < 16, 1000, tokens)]).is_wrong


def test_a_quantized_output_may_round_the_other_way_even_if_it_is_unsigned():
    levels = np.arange(120, 136, dtype=np.uint8)
    expected = expecting(levels.view(np.int8), tolerance=0.05)
    assert not expected.judge([(levels + 1).view(np.int8)]).is_wrong
    assert expected.judge([(levels + 16).view(np.int8)]).is_wrong


def test_integers_beyond_a_floats_precision_are_exact_too():
    large = np.arange(4) + 2**60
    assert expecting(large, tolerance=0).judge([large ^ 1]).is_wrong
