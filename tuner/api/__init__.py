"""The Python API. It prints nothing, and raises `TunerError` where the command line would exit."""

import os
import secrets
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from tuner.api import jobs
from tuner.api.results import CheckResult, CompareResult, ListResult, TuneResult
from tuner.commands import listing
from tuner.commands.check import CheckRequest
from tuner.errors import InputError, StoppedError, suggestion
from tuner.options import OPTIONS, Options, load_options
from tuner.options.keywords import (
    CheckOptions,
    CompareOptions,
    File,
    ListOptions,
    Texts,
    TuneOptions,
)
from tuner.options.kinds import path, texts
from tuner.report import check_text, json_output
from tuner.results.progress import Listener, Progress, ProgressEvent
from tuner.system import host
from tuner.system.files import make_folder
from tuner.workspace.budget import Budget


class Interrupted(KeyboardInterrupt):
    """Ctrl-C has ended `tune`, which has written the best spec so far."""

    def __init__(self, result: TuneResult) -> None:
        outcome = "has the best so far" if result.written else "was left as it was"
        super().__init__(f"{result.spec} {outcome}.")
        self.result = result


def tune(
    inputs: Texts,
    *,
    progress: Listener | None = None,
    stop: threading.Event | None = None,
    **options: Unpack[TuneOptions],
) -> TuneResult:
    """Tunes models, shapes, shape files or suites, and writes one spec.

    Without an `output`, the spec is a new file in the cache folder. Once `stop` is set, the best
    so far is confirmed, written and returned. Ctrl-C does the same, and then raises `Interrupted`.
    """
    new = host.cache_folder() / "specs" / f"{time.strftime('%F')}-{secrets.token_hex(6)}.mlir"
    loaded = _load("tune", TuneOptions, options, output=new)
    _check_callbacks(progress, stop)
    if loaded.output == new:
        make_folder(new.parent)
    budget = Budget(loaded.time, stop)
    tuned = jobs.tune(
        _inputs(inputs), loaded, budget, Progress(progress), _deferring_ctrl_c(budget)
    )
    result = TuneResult.from_json(
        json_output.report(tuned.run),
        spec=loaded.output,
        written=tuned.is_written,
        backup_note=tuned.backup_note,
    )
    if budget.was_signalled:
        raise Interrupted(result)
    return result


def check(
    spec: File,
    inputs: Texts,
    *,
    update_baseline: bool = False,
    allow_empty: bool = False,
    report: File | None = None,
    junit: File | None = None,
    markdown: File | None = None,
    progress: Listener | None = None,
    stop: threading.Event | None = None,
    **options: Unpack[CheckOptions],
) -> CheckResult:
    """Checks that a spec still applies. With a `device` or a `baseline`, it also measures."""
    files = _path(report, "report"), _path(junit, "junit"), _path(markdown, "markdown")
    request = CheckRequest(
        path().read(spec, "spec"), _inputs(inputs), update_baseline, allow_empty, *files
    )
    found = jobs.check(request, _load("check", CheckOptions, options), _stoppable(progress, stop))
    return CheckResult.from_json(json_output.findings(found), summary=check_text.summary(found))


def compare(
    inputs: Texts,
    *,
    spec: File | None = None,
    progress: Listener | None = None,
    stop: threading.Event | None = None,
    **options: Unpack[CompareOptions],
) -> CompareResult:
    """Times IREE's default, the vendor's library, and `spec` or else the store's wins."""
    loaded = _load("compare", CompareOptions, options)
    found = jobs.compare(_inputs(inputs), _path(spec, "spec"), loaded, _stoppable(progress, stop))
    return CompareResult.from_json(json_output.comparisons(found))


def list_dispatches(
    inputs: Texts,
    *,
    profile: bool = False,
    progress: Listener | None = None,
    stop: threading.Event | None = None,
    **options: Unpack[ListOptions],
) -> ListResult:
    """Finds the dispatches, and with `profile` measures each."""
    loaded, stop = _load("list_dispatches", ListOptions, options), stop or threading.Event()
    watcher = _stoppable(progress, stop)
    watcher.stage("finding the dispatches")
    found = listing.list_dispatches(_inputs(inputs), loaded, profile, watcher, stop.is_set)
    _raise_if_set(stop)
    return ListResult.from_json(json_output.listing(found))


def _load(function: str, keywords: type, given: Mapping[str, Any], **defaults: Any) -> Options:
    """Its paths are absolute, as the program may change its directory while a command runs."""
    for name in given:
        if name not in (known := sorted(keywords.__annotations__)):
            hint = "It is another command's." if name in OPTIONS else suggestion(name, known)
            raise InputError(f"{function}() has no option '{name}'. {hint}")
    options = load_options(given, str, **defaults)
    paths: dict[str, Any] = {
        name: value.absolute() for name, value in vars(options).items() if isinstance(value, Path)
    }
    return replace(options, **paths)


def _inputs(inputs: Texts) -> tuple[str, ...]:
    if not (found := texts("INPUT").read(inputs, "inputs")):
        raise InputError("No input is given. Give a model, a shape, a shape file or a suite.")
    return tuple(map(os.path.expanduser, found))


def _path(file: File | None, name: str) -> Path | None:
    return None if file is None else path().read(file, name).absolute()


def _check_callbacks(progress: Listener | None, stop: threading.Event | None) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function, such as print, not {progress!r}.")
    if stop is not None and not hasattr(stop, "is_set"):
        raise InputError(f"stop must be a threading.Event, not {stop!r}.")


def _stoppable(listener: Listener | None, stop: threading.Event | None) -> Progress:
    """For the commands that have nothing to give halfway. They end at their next event."""
    _check_callbacks(listener, stop)

    def hear(event: ProgressEvent) -> None:
        if listener:
            listener(event)
        _raise_if_set(stop)

    return Progress(hear)


def _raise_if_set(stop: threading.Event | None) -> None:
    if stop and stop.is_set():
        raise StoppedError("The command was stopped.")


@contextmanager
def _deferring_ctrl_c(budget: Budget) -> Iterator[None]:
    """The first ends the search, and the second ends everything. A program's own handler stays."""

    def handle(*_: object) -> None:
        if budget.interrupted:
            raise KeyboardInterrupt
        budget.interrupt()

    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield
        return
    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
