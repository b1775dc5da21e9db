"""What a run found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from candidates.problem import Description
from tuner.dispatch import Dispatch, Skipped
from tuner.entry import Entry
from tuner.failures import Cause
from tuner.trial import Trial


class Verdict(StrEnum):
    TUNED = "tuned"
    DEFAULT_KEPT = "default-kept"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class Effort:
    """The search behind a result. Dispatches that share an entry share one search."""

    trials: int = 0
    trials_reused: int = 0
    failures: Mapping[Cause, int] = field(default_factory=dict)
    seconds: float = 0.0


@dataclass(frozen=True)
class DispatchResult:
    name: str
    kind: str
    calls: int
    description: Description
    verdict: Verdict
    reason: str = ""
    flops: int | None = None
    default_us: float | None = None
    tuned_us: float | None = None
    effort: Effort = field(default_factory=Effort)
    winner: Trial | None = None

    @staticmethod
    def of(dispatch: Dispatch | Skipped, verdict: Verdict, reason: str) -> "DispatchResult":
        flops = dispatch.problem.flops if isinstance(dispatch, Dispatch) else None
        name, kind, calls = dispatch.name, dispatch.kind, dispatch.calls
        return DispatchResult(name, kind, calls, dispatch.description, verdict, reason, flops)

    def timed(self, default_us: float, tuned_us: float) -> "DispatchResult":
        return replace(self, default_us=default_us, tuned_us=tuned_us)

    @property
    def speedup(self) -> float | None:
        return self.default_us / self.tuned_us if self.default_us and self.tuned_us else None

    @property
    def tflops(self) -> float | None:
        return self.flops / self.tuned_us / 1e6 if self.flops and self.tuned_us else None


@dataclass(frozen=True)
class GroupResult:
    """The results of the dispatches that one matcher reaches."""

    results: Mapping[Dispatch, DispatchResult]
    entry: Entry | None = None

    @staticmethod
    def without_entry(group: Iterable[Dispatch], verdict: Verdict, reason: str) -> "GroupResult":
        return GroupResult({each: DispatchResult.of(each, verdict, reason) for each in group})

    @staticmethod
    def default_kept(defaults_us: Mapping[Dispatch, float], reason: str) -> "GroupResult":
        return GroupResult(
            {
                each: DispatchResult.of(each, Verdict.DEFAULT_KEPT, reason).timed(time, time)
                for each, time in defaults_us.items()
            }
        )

    @staticmethod
    def won(entry: Entry, reason: str = "") -> "GroupResult":
        results = {}
        for dispatch, standing in entry.standings.items():
            result = replace(DispatchResult.of(dispatch, Verdict.TUNED, reason), winner=entry.trial)
            results[dispatch] = result.timed(standing.default_us, standing.tuned_us)
        return GroupResult(results, entry)

    @property
    def is_skipped(self) -> bool:
        return all(each.verdict is Verdict.SKIPPED for each in self.results.values())

    def after(self, effort: Effort) -> "GroupResult":
        return GroupResult(self._changed(effort=effort), self.entry)

    def withdrawn(self, reason: str) -> "GroupResult":
        lost = self._changed(verdict=Verdict.FAILED, reason=reason, tuned_us=None, winner=None)
        return GroupResult(lost)

    def _changed(self, **changes: Any) -> dict[Dispatch, DispatchResult]:
        return {each: replace(result, **changes) for each, result in self.results.items()}


@dataclass(frozen=True)
class RunResult:
    iree_version: str
    target: str
    device: str
    timer: str
    apply_flags: tuple[str, ...]
    dispatches: tuple[DispatchResult, ...]
    # Dispatches outside `--top` that an entry configures too.
    also_reached: tuple[DispatchResult, ...]
    spec: str
    entries: int
    proven: bool
    interrupted: bool
    seconds: float

    @property
    def any_failed(self) -> bool:
        return any(each.verdict is Verdict.FAILED for each in self.dispatches)

    @property
    def is_conclusive(self) -> bool:
        """Whether its spec says something: a win, or that the default was tried and is best."""
        efforts = (each.effort for each in self.dispatches)
        timed_any = any(effort.trials > sum(effort.failures.values()) for effort in efforts)
        return bool(self.entries) or (timed_any and not self.interrupted and not self.any_failed)
