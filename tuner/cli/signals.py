"""Turns Ctrl-C and its kin into a request to stop."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tuner.budget import Budget
from tuner.children import STOP_SIGNALS
from tuner.cli.streams import discard_output

_STOPPING = b"\nStopping: confirming and proving the best so far. Ctrl-C again to skip that.\n"


@contextmanager
def stopping_gently(budget: Budget) -> Iterator[None]:
    """The first signal ends the search, and the second ends everything."""

    def stop(number: int, _: object) -> None:
        if number == signal.SIGHUP:  # the terminal is gone, and writing to it would fail
            for stream in (sys.stdout, sys.stderr):
                if not stream.seekable():
                    discard_output(stream)
        elif budget.interrupted:
            raise KeyboardInterrupt
        budget.interrupted = True
        with suppress(OSError):
            os.write(2, _STOPPING)  # a signal handler must not wait for the console's lock

    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    signals = [each for each in STOP_SIGNALS if not (under_nohup and each == signal.SIGHUP)]
    previous = {each: signal.signal(each, stop) for each in signals}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
