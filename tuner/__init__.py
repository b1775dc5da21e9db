"""Finds faster lowering configs for IREE's dispatches. The names in `__all__` are the public API.

They are imported on first use, so that `iree-tune --help` and the workers start quickly.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "CheckOptions",
    "CheckResult",
    "CheckedDispatch",
    "CheckedEntry",
    "CompareOptions",
    "CompareResult",
    "ComparedDispatch",
    "InputError",
    "Interrupted",
    "ListOptions",
    "ListResult",
    "ListedDispatch",
    "MachineError",
    "ProgressEvent",
    "SkippedDispatch",
    "StoppedError",
    "TuneOptions",
    "TuneResult",
    "TunedDispatch",
    "TunedModel",
    "TunerError",
    "check",
    "compare",
    "list_dispatches",
    "tune",
]

if TYPE_CHECKING:
    from tuner.api import Interrupted, check, compare, list_dispatches, tune
    from tuner.api.results import (
        CheckedDispatch,
        CheckedEntry,
        CheckResult,
        ComparedDispatch,
        CompareResult,
        ListedDispatch,
        ListResult,
        SkippedDispatch,
        TunedDispatch,
        TunedModel,
        TuneResult,
    )
    from tuner.errors import InputError, MachineError, StoppedError, TunerError
    from tuner.options.keywords import CheckOptions, CompareOptions, ListOptions, TuneOptions
    from tuner.results.progress import ProgressEvent
else:

    def __getattr__(name: str) -> object:
        for home in ("errors", "api", "api.results") if name in __all__ else ():
            if found := getattr(importlib.import_module(f"tuner.{home}"), name, None):
                return found
        raise AttributeError(f"module 'tuner' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
