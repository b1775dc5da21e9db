"""Errors that end a command, or the work on one dispatch. Each names the cause and the fix."""

import difflib
from collections.abc import Iterable
from enum import IntEnum

from tuner.failures import Failure


class ExitCode(IntEnum):
    CHECK_FAILED = 1
    BAD_INPUT = 2
    ENVIRONMENT = 3
    INTERRUPTED = 130


class TunerError(Exception):
    exit_code: ExitCode


class InputError(TunerError):
    exit_code = ExitCode.BAD_INPUT


class MachineError(TunerError):
    exit_code = ExitCode.ENVIRONMENT


class StoppedError(TunerError):
    """The caller of the API asked for it, and there is no result yet."""

    exit_code = ExitCode.INTERRUPTED


class DispatchError(Exception):
    """One dispatch cannot be tuned after all. The run goes on with the others."""


class DefaultError(DispatchError):
    """The kernel that all others are measured against is wrong, or does not compile."""

    def __init__(self, message: str, failure: Failure) -> None:
        super().__init__(message)
        self.failure = failure


class DeviceError(DispatchError):
    """A device fails where no candidate is to blame. Another may yet do the work."""


class DeviceLostError(MachineError):
    """It will never answer again."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to what is accepted."""
    known = list(known)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
