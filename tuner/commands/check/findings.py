"""What a check found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from candidates.spec.library.summary import Summary
from tuner.program.dispatch import Found
from tuner.specs.file import SpecDiagnostic
from tuner.stats.gain import Gain

Row = dict[str, Any]  # a dispatch in a baseline, as its JSON has it
_NO_ENTRIES = SpecDiagnostic(
    None, "it has no entries, so it tunes nothing", "Add --allow-empty if that is as it should be."
)


class CheckStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


class EntryStatus(StrEnum):
    APPLIES = "applies"
    DEAD = "dead"
    SHADOWED = "shadowed"
    IGNORED = "ignored"  # it takes a dispatch, and IREE makes no use of what it sets
    BROKEN = "broken"


class DispatchStatus(StrEnum):
    PASSED = "passed"
    ACCEPTED = "accepted"  # as the new baseline
    SKIPPED = "skipped"
    INCONCLUSIVE = "inconclusive"
    REGRESSED = "regressed"
    WRONG = "wrong"  # or it crashes, hangs or does not compile


@dataclass(frozen=True)
class EntryFinding:
    summary: Summary
    status: EntryStatus
    reason: str = ""
    matches: int = 0  # whether or not another entry takes them
    applied: int = 0
    dispatches: tuple[str, ...] = ()  # those that it applies to
    calls: int = 0

    @property
    def is_failure(self) -> bool:
        return self.status is not EntryStatus.APPLIES


@dataclass(frozen=True)
class BuildFailure:
    """An input that does not compile with the spec."""

    input: str
    reason: str
    compiles_without_spec: bool

    def __str__(self) -> str:
        is_specs = self.compiles_without_spec
        when = "with the spec, and does without" if is_specs else "with or without the spec"
        return f"{self.input} does not compile {when} ({self.reason})"


@dataclass(frozen=True)
class DispatchFinding:
    dispatch: Found
    status: DispatchStatus
    reason: str = ""
    entries: tuple[str, ...] = ()
    gain: Gain | None = None
    expected: Gain | None = None  # by the baseline

    @property
    def is_failure(self) -> bool:
        return self.status in (DispatchStatus.REGRESSED, DispatchStatus.WRONG)


@dataclass(frozen=True)
class Findings:
    spec: Path
    target: str | None
    diagnostic: SpecDiagnostic | None = None
    flags: tuple[str, ...] = ()  # the user's own
    apply_flags: tuple[str, ...] = ()
    entries: tuple[EntryFinding, ...] = ()
    is_wrongly_empty: bool = False
    build_failures: tuple[BuildFailure, ...] = ()
    # Each dispatch without an entry, the costliest first, and its share of the estimated cost.
    uncovered: dict[Found, float] = field(default_factory=dict)
    absent: Sequence[Row] = ()  # the baseline's rows for dispatches that the inputs lack
    notes: tuple[str, ...] = ()
    # Only where a device was used.
    device: str | None = None
    timer: str | None = None
    tolerance: float | None = None
    dispatches: tuple[DispatchFinding, ...] = ()

    @property
    def error(self) -> SpecDiagnostic | None:
        """Why the spec fails as a whole."""
        return self.diagnostic or (_NO_ENTRIES if self.is_wrongly_empty else None)

    @property
    def status(self) -> CheckStatus:
        parts: tuple[EntryFinding | DispatchFinding, ...] = (*self.entries, *self.dispatches)
        if self.error or self.build_failures or any(part.is_failure for part in parts):
            return CheckStatus.FAILED
        is_unclear = any(row.status is DispatchStatus.INCONCLUSIVE for row in self.dispatches)
        return CheckStatus.INCONCLUSIVE if is_unclear else CheckStatus.PASSED
