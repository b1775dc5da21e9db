import threading

from tests.support.parts import Clock
from tuner.workspace.budget import Budget


def test_time_that_is_held_back_comes_back():
    budget = Budget(1000, clock=Clock())
    with budget.holding_back(1000):
        assert budget.is_spent
    assert budget.remaining_s == 1000


def test_a_reserve_never_takes_most_of_what_is_left():
    budget = Budget(100, clock=Clock())
    budget.reserve(10)
    assert budget.remaining_s == 90
    budget.reserve(1000)
    assert budget.remaining_s == 45


def test_only_a_request_to_stop_ends_overtime():
    clock, stop = Clock(), threading.Event()
    budget = Budget(1, stop, clock)
    clock.now = 2
    assert budget.is_spent and budget.why_spent == "the time ran out"
    with budget.overtime():
        assert not budget.is_spent
        stop.set()
        assert budget.is_spent and budget.why_spent == "the run was interrupted"


def test_an_interrupt_leaves_the_callers_event_alone():
    stop = threading.Event()
    budget = Budget(None, stop)
    with budget.catching_interrupts():
        raise KeyboardInterrupt
    assert budget.interrupted and not stop.is_set()
