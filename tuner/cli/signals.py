"""Turns Ctrl-C and its kin into a request to stop."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from tuner.cli.streams import discard_output
from tuner.system.children import STOP_SIGNALS
from tuner.workspace.budget import Budget

# `timeout` and some launchers deliver one request twice: to the process, and to its group.
ECHO_S = 0.5

_STOPPING = b"\nStopping: confirming and proving the best so far. Ctrl-C again to skip that.\n"


def stopping_at_once() -> AbstractContextManager[None]:
    """Any signal unwinds the stack, which ends the children and removes the scratch folder."""

    def stop(_: int) -> None:
        raise KeyboardInterrupt

    return _on_stop_signals(stop)


def stopping_gently(budget: Budget) -> AbstractContextManager[None]:
    """The first signal ends the search, and the second ends everything."""

    def stop(number: int) -> None:
        if budget.interrupted and number != signal.SIGHUP:
            raise KeyboardInterrupt
        budget.interrupt()
        with suppress(OSError):
            os.write(2, _STOPPING)  # a signal handler must not wait for the console's lock

    return _on_stop_signals(stop)


@contextmanager
def _on_stop_signals(stop: Callable[[int], None]) -> Iterator[None]:
    heard_at = -math.inf

    def handle(number: int, _: object) -> None:
        nonlocal heard_at
        if number == signal.SIGHUP:  # the terminal is gone, and writing to it would fail
            for stream in (sys.stdout, sys.stderr):
                if not stream.seekable():
                    discard_output(stream)
        if (now := time.monotonic()) > heard_at + ECHO_S:
            heard_at = now
            stop(number)

    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    signals = [each for each in STOP_SIGNALS if not (under_nohup and each == signal.SIGHUP)]
    previous = {each: signal.signal(each, handle) for each in signals}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
