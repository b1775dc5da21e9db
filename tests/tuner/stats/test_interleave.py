import itertools
import random

from tuner.failures import Cause, Failure
from tuner.stats.interleave import alternating, interleave, shuffled, swapped

HANG = Failure(Cause.HANG, "no answer")


def turn_counter(failing_at=None):
    """Each sample is the number of its turn."""
    turns = itertools.count()
    return lambda _: HANG if (turn := next(turns)) == failing_at else turn


def test_each_of_two_goes_first_in_turn():
    race = interleave("ab", turn_counter(), swapped(alternating(3)))
    assert race.samples == {"a": [0, 3, 4], "b": [1, 2, 5]}


def test_every_round_has_each_contender_once_in_a_seeded_order_of_its_own():
    race = interleave("abc", turn_counter(), shuffled(random.Random(0), 60))
    rounds = list(zip(*race.samples.values(), strict=True))
    assert [turn for turns in rounds for turn in sorted(turns)] == list(range(180))
    assert len({tuple(turn % 3 for turn in turns) for turns in rounds}) == 6
    assert race == interleave("abc", turn_counter(), shuffled(random.Random(0), 60))


def test_one_that_fails_drops_out_with_its_samples_and_the_rest_go_on():
    race = interleave("abc", turn_counter(failing_at=4), swapped([False] * 3))
    assert (race.samples, race.failures) == ({"a": [0, 3, 6], "c": [2, 5, 7]}, {"b": HANG})


def test_the_stopping_rule_is_asked_between_whole_rounds():
    orders = swapped([False] * 9)
    race = interleave("abc", turn_counter(failing_at=3), orders, lambda race: bool(race.failures))
    assert race.samples == {"b": [1, 4], "c": [2, 5]}
