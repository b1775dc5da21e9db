"""Turns signals into a request to stop, and every failure into a sentence and an exit code."""

import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

import typer

from tuner.errors import ExitCode, TunerError
from tuner.system.children import STOP_SIGNALS
from tuner.system.out_of_memory import ADVICE, is_out_of_host_memory, is_out_of_memory
from tuner.workspace.budget import Budget

# `timeout` and some launchers deliver one request twice: to the process, and to its group.
ECHO_S = 0.5
_STOPPING = b"\nStopping: confirming and proving the best so far. Ctrl-C again to skip that.\n"


@contextmanager
def reporting_errors(verbose: bool) -> Iterator[None]:
    """Any signal unwinds the stack, which ends the children and removes the scratch folder."""
    try:
        with _on_stop_signals(lambda number: signal.default_int_handler(number, None)):
            yield
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        typer.echo("Interrupted.", err=True)
        raise typer.Exit(ExitCode.INTERRUPTED) from None
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        discard_output(sys.stdout)
    except Exception as error:
        if verbose:
            traceback.print_exc()
        message, code = _explain(error)
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(code) from None


def stopping_gently(budget: Budget) -> AbstractContextManager[None]:
    """The first signal ends the search, and the second ends everything."""

    def stop(number: int) -> None:
        if budget.interrupted and number != signal.SIGHUP:
            raise KeyboardInterrupt
        budget.interrupt()
        with suppress(OSError):
            os.write(2, _STOPPING)  # a signal handler must not wait for the console's lock

    return _on_stop_signals(stop)


def exit_if_failed(reasons: Iterable[str]) -> None:
    """Takes the reason of each dispatch that failed."""
    if reasons := list(reasons):
        if not all(map(is_out_of_memory, reasons)):
            raise typer.Exit(ExitCode.CHECK_FAILED)
        typer.echo(f"Error: Some dispatches ran out of memory. {ADVICE}", err=True)
        raise typer.Exit(ExitCode.ENVIRONMENT)


def discard_output(stream: IO[str]) -> None:
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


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
    numbers = [number for number in STOP_SIGNALS if not (under_nohup and number == signal.SIGHUP)]
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _explain(error: Exception) -> tuple[str, ExitCode]:
    if _comes_of_no_memory(error):
        return f"The machine ran out of memory. {ADVICE}", ExitCode.ENVIRONMENT
    if isinstance(error, TunerError):
        return str(error), error.exit_code
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror or error}{place}.", ExitCode.ENVIRONMENT
    advice = "This is a bug in iree-tune; --verbose shows where."
    return f"{type(error).__name__}: {error}. {advice}", ExitCode.ENVIRONMENT


def _comes_of_no_memory(error: BaseException) -> bool:
    """Whoever caught it may have taken it for a fault of the file that was being read."""
    # The tuner's own messages quote the user's words.
    is_told = not isinstance(error, TunerError) and is_out_of_host_memory(str(error))
    if is_told or isinstance(error, MemoryError):
        return True
    return error.__cause__ is not None and _comes_of_no_memory(error.__cause__)
