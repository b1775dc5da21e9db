"""Watches a run in another process, whose store is r.db."""

import time
from pathlib import Path

from tuner.store import Store


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def stored_trials():
    with Store(Path("r.db")) as store:
        return [trial for stored in store.dispatches() for trial in store.trials(stored.id)]
