"""The ways in which a trial can fail. A failure is a value: it costs one trial and is stored."""

from dataclasses import dataclass
from enum import StrEnum


class Cause(StrEnum):
    COMPILE_ERROR = "compile-error"
    COMPILE_CRASH = "compile-crash"
    COMPILE_TIMEOUT = "compile-timeout"
    WRONG_RESULT = "wrong-result"
    INEXACT = "inexact"  # right, but not to the bit as the default is
    DEVICE_FAULT = "device-fault"
    HANG = "hang"


# A busy or faulty machine can cause these in a candidate that is sound.
TRANSIENT_CAUSES = (Cause.COMPILE_CRASH, Cause.COMPILE_TIMEOUT, Cause.DEVICE_FAULT, Cause.HANG)


@dataclass(frozen=True)
class Failure:
    cause: Cause
    detail: str

    @staticmethod
    def of_compile(detail: str) -> "Failure":
        return Failure(Cause.COMPILE_ERROR, detail)

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"
