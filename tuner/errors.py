"""The exceptions that end a command, and those that end only the work on one dispatch."""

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
    """The base of the errors that a caller may catch. The message names the cause and the fix."""

    exit_code: ExitCode


class InputError(TunerError):
    """A model, shape, file or option cannot be used as it was given."""

    exit_code = ExitCode.BAD_INPUT


class MachineError(TunerError):
    """The machine lacks something, such as a device or disk space. The inputs may be fine."""

    exit_code = ExitCode.ENVIRONMENT


class OutOfMemoryError(MachineError):
    """The tuner or one of its child processes ran out of memory."""


class DeviceLostError(MachineError):
    """A device will never answer again."""


class StoppedError(TunerError):
    """The caller of the API asked for it, and there is no result yet."""

    exit_code = ExitCode.INTERRUPTED


class DispatchError(Exception):
    """One dispatch cannot be tuned. Its result gives the reason, and the run goes on."""


class DefaultError(DispatchError):
    """The kernel that all others are measured against is wrong, or does not compile."""

    def __init__(self, message: str, failure: Failure) -> None:
        super().__init__(message)
        self.failure = failure


class DeviceError(DispatchError):
    """A device fails where no candidate is to blame. Another may yet do the work."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to what is accepted."""
    known = list(known)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
