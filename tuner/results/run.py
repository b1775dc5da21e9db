"""What a run found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from candidates.errors import UntunableError
from candidates.problem import Description
from candidates.rewrites.method import Method
from tuner.failures import Cause
from tuner.program.dispatch import Dispatch, Found
from tuner.program.fingerprint import fingerprint
from tuner.program.invocation import Invocation
from tuner.results.entry import Entry
from tuner.results.trial import OtherSize, Trial
from tuner.stats.difference import Difference
from tuner.stats.gain import Gain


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
class SizeResult:
    operands: tuple[float, ...]  # the numbers that the dispatch is called with
    default_us: float
    tuned_us: float


@dataclass(frozen=True)
class RewriteResult:
    method: Method
    single_kernel_us: float  # of the best one
    pieces: tuple["DispatchResult", ...]  # each by itself


class Fate(StrEnum):
    """Of an earlier winner, under the installed IREE."""

    HELD = "held"
    SLOWED = "slowed"
    BROKE = "broke"


@dataclass(frozen=True)
class Review:
    fate: Fate
    detail: str
    iree_version: str  # that it won under
    speedup: float  # as it was then


@dataclass(frozen=True)
class DispatchResult:
    name: str
    kind: str
    calls: int
    description: Description
    verdict: Verdict
    reason: str = ""
    flops: int = 0
    default_us: float | None = None
    tuned_us: float | None = None
    effort: Effort = field(default_factory=Effort)
    winner: Trial | None = None
    error: Difference | None = None  # of the winner's output, against the default's
    sizes: tuple[SizeResult, ...] = ()  # of a dynamic dispatch
    other_sizes: tuple[OtherSize, ...] = ()
    rewrite: RewriteResult | None = None
    gain: Gain | None = None  # by the paired rounds of its finals, if this run held them
    fingerprint: str | None = None  # None if it cannot be run
    is_recalled: bool = False  # whether its times are those of an earlier run
    review: Review | None = None  # in an upgrade

    @staticmethod
    def of(dispatch: Found, verdict: Verdict, reason: str) -> "DispatchResult":
        name, kind, calls, flops = dispatch.name, dispatch.kind, dispatch.calls, dispatch.flops
        result = DispatchResult(name, kind, calls, dispatch.description, verdict, reason, flops)
        return replace(result, fingerprint=fingerprint(dispatch)) if dispatch.cases else result

    def timed(self, default_us: float, tuned_us: float) -> "DispatchResult":
        return replace(self, default_us=default_us, tuned_us=tuned_us)

    @property
    def speedup(self) -> float | None:
        if self.gain:  # the times give it too, but rounding could take it out of its interval
            return self.gain.speedup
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
    def of_error(group: Iterable[Dispatch], error: Exception) -> "GroupResult":
        verdict = Verdict.SKIPPED if isinstance(error, UntunableError) else Verdict.FAILED
        return GroupResult.without_entry(group, verdict, str(error))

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
            pairs = zip(dispatch.cases, standing.by_size, strict=False)
            sizes = tuple(SizeResult(case.scalars, *times) for case, times in pairs if case.scalars)
            notes = filter(None, (reason, _slowdowns(standing.other_sizes)))
            result = replace(
                DispatchResult.of(dispatch, Verdict.TUNED, "; ".join(notes)),
                winner=entry.trial,
                error=standing.error,
                sizes=sizes,
                other_sizes=standing.other_sizes,
                gain=standing.gain,
            )
            results[dispatch] = result.timed(standing.default_us, standing.tuned_us)
        return GroupResult(results, entry)

    @property
    def is_skipped(self) -> bool:
        return all(each.verdict is Verdict.SKIPPED for each in self.results.values())

    @property
    def is_recalled(self) -> bool:
        return any(each.is_recalled for each in self.results.values())

    def after(self, effort: Effort) -> "GroupResult":
        return GroupResult(self._changed(effort=effort), self.entry)

    def recalled(self) -> "GroupResult":
        reason = "as an earlier run confirmed"
        return GroupResult(self._changed(reason=reason, is_recalled=True), self.entry)

    def withdrawn(self, reason: str, is_defect: bool) -> "GroupResult":
        if not is_defect:
            defaults_us = {each: result.default_us or 0 for each, result in self.results.items()}
            effort = next(iter(self.results.values())).effort
            return GroupResult.default_kept(defaults_us, reason).after(effort)
        lost = {"tuned_us": None, "winner": None, "error": None, "gain": None}
        failed = self._changed(
            verdict=Verdict.FAILED, reason=reason, sizes=(), other_sizes=(), **lost
        )
        return GroupResult(failed)

    def _changed(self, **changes: Any) -> dict[Dispatch, DispatchResult]:
        return {each: replace(result, **changes) for each, result in self.results.items()}


def _slowdowns(sizes: Iterable[OtherSize]) -> str:
    slowed = ", and ".join(
        f"{each.tuned_us / each.default_us:.2f}x at {','.join(map(str, each.operands))}"
        for each in sizes
        if each.is_slower
    )
    return slowed and f"but slower than the default at sizes that it was not tuned for: {slowed}"


@dataclass(frozen=True)
class ModelResult:
    """One call of a model, with and without the spec. It has no times if it was not run."""

    invocation: Invocation
    default_ms: float | None = None
    tuned_ms: float | None = None
    saved_ms: float = 0.0  # as the dispatches' own times predict
    error: Difference | None = None
    note: str = ""

    @property
    def name(self) -> str:
        return f"{self.invocation.source.name}: {self.invocation.label}"

    @property
    def speedup(self) -> float | None:
        return self.default_ms / self.tuned_ms if self.default_ms and self.tuned_ms else None

    @property
    def predicted_ms(self) -> float | None:
        left = (self.default_ms or 0) - self.saved_ms
        return left if left > 0 else None

    @property
    def predicted_speedup(self) -> float | None:
        return (
            self.default_ms / self.predicted_ms if self.default_ms and self.predicted_ms else None
        )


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
    models: tuple[ModelResult, ...]
    spec: str
    entries: int
    rewrites: int
    proven: bool
    interrupted: bool
    seconds: float
    wrong_results: tuple[str, ...]  # the dispatches that keep a default which is wrong
    unreviewed: int = 0  # earlier winners that an upgrade did not get through

    @property
    def any_failed(self) -> bool:
        verdicts = (each.verdict for each in self.dispatches)
        return bool(self.wrong_results) or Verdict.FAILED in verdicts

    @property
    def is_conclusive(self) -> bool:
        """Whether its spec says something: a win, or that the default was tried and is best."""
        efforts = (each.effort for each in self.dispatches)
        timed_any = any(effort.trials > sum(effort.failures.values()) for effort in efforts)
        is_settled = timed_any and not self.interrupted and not self.any_failed
        return not self.unreviewed and bool(self.entries or self.rewrites or is_settled)
