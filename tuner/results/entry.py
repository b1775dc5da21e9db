"""A confirmed win, on its way into the spec."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from candidates.rewrites.method import Method, Rewrite
from candidates.rewrites.preprocessing import with_rewrites
from candidates.spec.writer import SpecEntry, render_spec
from tuner.program.dispatch import Dispatch, Found
from tuner.program.source import Source
from tuner.results.trial import Score, Trial


class _Scored:
    scores: Mapping[Dispatch, Score]

    @property
    def name(self) -> str:
        return next(iter(self.scores)).name

    def reaches(self, source: Source) -> bool:
        return any(dispatch.executables_in(source) for dispatch in self.scores)


@dataclass(frozen=True, eq=False)
class Entry(_Scored):
    trial: Trial
    scores: Mapping[Dispatch, Score]  # of every dispatch that the entry reaches
    fallback: "Entry | None" = None  # takes the place of a broken default, should this be dropped

    @property
    def is_own_fallback(self) -> bool:
        return self.fallback is not None and self.fallback.trial.config == self.trial.config

    @property
    def entries(self) -> tuple["Entry"]:
        """As a rewrite of one piece."""
        return (self,)

    def for_spec(self) -> SpecEntry:
        first, *others = (dispatch.problem for dispatch in self.scores)
        return SpecEntry(first, self.trial.config, _gains(self.scores), others)

    def fallback_for_spec(self) -> SpecEntry | None:
        comment = f"{self.name}: in place of IREE's default, which is broken"
        return replace(self.fallback.for_spec(), comment=comment) if self.fallback else None

    def as_fallback(self) -> "Entry":
        """As its own fallback."""
        return replace(self, fallback=self)


@dataclass(frozen=True)
class Launched:
    """What runs in a rewritten dispatch's place."""

    pieces: tuple[Found, ...]
    harness: str  # of them in turn


@dataclass(frozen=True, eq=False)
class RewriteEntry(_Scored):
    """A task whose dispatches are faster in pieces. Their own entry stays, but goes unused."""

    rewrites: tuple[Rewrite, ...]  # one for each way in which the inputs spell the op
    entries: tuple[Entry, ...]  # of those pieces that beat their defaults
    launched: Mapping[Dispatch, Launched]
    scores: Mapping[Dispatch, Score]  # of the pieces together, against the whole's default
    fallback, is_own_fallback = None, False  # the single kernel's entry has any that is needed

    @property
    def method(self) -> Method:
        return self.rewrites[0].method

    @property
    def comment(self) -> str:
        return f"With {self.method.label}, {_gains(self.scores)}"


# What a spec may keep or leave out.
Choice = Entry | RewriteEntry


def entries_of(choices: Sequence[Choice]) -> list[Entry]:
    """Several rewrites may share the entry of a piece."""
    return list(dict.fromkeys(entry for choice in choices for entry in choice.entries))


def spec_of(
    kept: Sequence[Choice], start: str | None = None, header: str = "", among: Sequence[Choice] = ()
) -> str:
    """Any other entry `among` those leaves its fallback, if the default needs one."""
    plain = (choice for choice in among or kept if isinstance(choice, Entry))
    parts = (entry.for_spec() if entry in kept else entry.fallback_for_spec() for entry in plain)
    rewritten = [choice for choice in kept if isinstance(choice, RewriteEntry)]
    pieces = map(Entry.for_spec, entries_of(rewritten))
    rewrites = dict.fromkeys(rewrite for choice in rewritten for rewrite in choice.rewrites)
    spec = render_spec([*filter(None, parts), *pieces], header, start)
    return with_rewrites(spec, list(rewrites))


def _gains(scores: Mapping[Dispatch, Score]) -> str:
    return "\n".join(
        f"{dispatch.name}: {score.timings.default_us:.1f} us -> {score.timings.tuned_us:.1f} us, "
        f"{score.timings.speedup:.2f}x"
        for dispatch, score in scores.items()
    )


def stated_speedups(comment: str) -> dict[str, float]:
    """By the dispatch's name, those that an entry's comment gives."""
    found = re.findall(r"(\S+): [\d.]+ us -> [\d.]+ us, (\d+\.\d+)x$", comment, re.MULTILINE)
    return {name: float(speedup) for name, speedup in found}
