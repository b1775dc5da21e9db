"""Compiles the user's inputs whole, with any choice of a run's entries."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import TypeVar

from candidates.rewrites.preprocessing import with_rewrites
from candidates.spec import render_spec
from tuner.application import Build, build_with_spec
from tuner.entry import Choice, Entry, RewriteEntry
from tuner.failures import Failure
from tuner.inputs.source import Source
from tuner.lab import Lab

Suspect = TypeVar("Suspect")


def spec_of(
    kept: Sequence[Choice], choices: Sequence[Choice], start: str | None, header: str = ""
) -> str:
    """An entry that is not kept leaves its stand-in, if the default needs one."""
    entries = (each for each in choices if isinstance(each, Entry))
    parts = (each.for_spec() if each in kept else each.stand_in_for_spec() for each in entries)
    rewritten = [each for each in kept if isinstance(each, RewriteEntry)]
    pieces = dict.fromkeys(entry for each in rewritten for entry in each.entries)
    spec = render_spec([*filter(None, parts), *map(Entry.for_spec, pieces)], header, start)
    return with_rewrites(spec, [one for each in rewritten for one in each.rewrites])


class Builds:
    def __init__(self, lab: Lab, choices: Sequence[Choice]) -> None:
        self._lab = lab
        self.start = functools.cache(self._start)
        self.spec = functools.cache(lambda kept: spec_of(kept, choices, lab.start_spec))

    def _start(self, source: Source, kept: tuple[Choice, ...]) -> Future[Build | Failure]:
        """With none kept, it is the baseline."""
        builder = replace(self._lab.builder, timeout_s=None)
        if not source.is_model:  # which will never be run
            builder = replace(builder, ptx_cache=None)
        return self._lab.compile_pool.submit(
            build_with_spec, builder, source.program, self.spec(kept)
        )


def first_culprit(
    entries: Sequence[Suspect], is_bad: Callable[[tuple[Suspect, ...]], bool]
) -> Suspect:
    """All of them together are bad, and none is not. It halves their number until one is left."""
    good, bad = 0, len(entries)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if is_bad(tuple(entries[:middle])) else (middle, bad)
    return entries[good]
