"""Finds faster lowering configs for IREE's dispatches. The names in `__all__` are the public API.

They are imported on first use, so that `iree-tune --help` and the workers start quickly.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "CheckOptions",
    "CheckResult",
    "CompareOptions",
    "CompareResult",
    "InputError",
    "Interrupted",
    "ListOptions",
    "ListResult",
    "MachineError",
    "ProgressEvent",
    "StoppedError",
    "TuneOptions",
    "TuneResult",
    "TunerError",
    "check",
    "compare",
    "list_dispatches",
    "tune",
]

if TYPE_CHECKING:
    from tuner.api import Interrupted, check, compare, list_dispatches, tune
    from tuner.api.results import CheckResult, CompareResult, ListResult, TuneResult
    from tuner.errors import InputError, MachineError, StoppedError, TunerError
    from tuner.options.keywords import CheckOptions, CompareOptions, ListOptions, TuneOptions
    from tuner.results.progress import ProgressEvent
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tuner' has no attribute '{name}'")
        home = "tuner.errors" if name.endswith("Error") else "tuner.api"
        return getattr(importlib.import_module(home), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
