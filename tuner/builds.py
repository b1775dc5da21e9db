"""Compiles the user's inputs whole, with any choice of a run's entries."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from candidates.spec import render_spec
from tuner.application import Build, build_with_spec
from tuner.entry import Entry
from tuner.failures import Failure
from tuner.inputs.source import Source
from tuner.lab import Lab


def spec_of(
    kept: Sequence[Entry], entries: Sequence[Entry], start: str | None, header: str = ""
) -> str:
    """An entry that is not kept leaves its stand-in, if the default needs one."""
    parts = (each.for_spec() if each in kept else each.stand_in_for_spec() for each in entries)
    return render_spec(list(filter(None, parts)), header, start)


class Builds:
    def __init__(self, lab: Lab, entries: Sequence[Entry]) -> None:
        self._lab, self._entries = lab, entries
        self.start = functools.cache(self._start)
        self.spec = functools.cache(lambda kept: spec_of(kept, entries, lab.start_spec))

    def _start(self, source: Source, kept: tuple[Entry, ...]) -> Future[Build | Failure]:
        """With none kept, it is the baseline."""
        builder = replace(self._lab.builder, timeout_s=None)
        if not source.is_model:  # which will never be run
            builder = replace(builder, ptx_cache=None)
        return self._lab.compile_pool.submit(
            build_with_spec, builder, source.program, self.spec(kept)
        )


def first_culprit(entries: Sequence[Entry], is_bad: Callable[[tuple[Entry, ...]], bool]) -> Entry:
    """All of them together are bad, and none is not. It halves their number until one is left."""
    good, bad = 0, len(entries)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if is_bad(tuple(entries[:middle])) else (middle, bad)
    return entries[good]
