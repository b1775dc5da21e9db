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
from tuner.results.timings import SizeResult, Timings
from tuner.results.trial import Trial
from tuner.stats.difference import Difference
from tuner.stats.gain import Gain


class Verdict(StrEnum):
    TUNED = "tuned"
    DEFAULT_KEPT = "default-kept"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class SearchStats:
    """The search behind a result. Dispatches that share an entry share one search."""

    trials: int = 0
    trials_reused: int = 0
    failures: Mapping[Cause, int] = field(default_factory=dict)
    seconds: float = 0.0


@dataclass(frozen=True)
class RewriteResult:
    method: Method
    single_kernel_us: float  # of the best one
    pieces: tuple["DispatchResult", ...]  # each by itself


class WinnerFate(StrEnum):
    """Of an earlier winner, under the installed IREE."""

    HELD = "held"
    SLOWED = "slowed"
    BROKE = "broke"


@dataclass(frozen=True)
class Review:
    fate: WinnerFate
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
    timings: Timings | None = None  # a default that is kept has its own time as the tuned one
    search: SearchStats = field(default_factory=SearchStats)
    winner: Trial | None = None
    error: Difference | None = None  # of the winner's output, against the default's
    sizes: tuple[SizeResult, ...] = ()  # of a dynamic dispatch
    other_sizes: tuple[SizeResult, ...] = ()
    rewrite: RewriteResult | None = None
    gain: Gain | None = None  # by the paired rounds of its finals, if this run held them
    fingerprint: str | None = None  # None if it cannot be run
    is_recalled: bool = False  # whether its times are those of an earlier run
    review: Review | None = None  # in an upgrade

    @staticmethod
    def of(
        dispatch: Found, verdict: Verdict, reason: str, timings: Timings | None = None
    ) -> "DispatchResult":
        identity = dispatch.name, dispatch.kind, dispatch.calls, dispatch.description
        result = DispatchResult(*identity, verdict, reason, dispatch.flops, timings)
        return replace(result, fingerprint=fingerprint(dispatch)) if dispatch.cases else result

    @property
    def tuned_us(self) -> float | None:
        return self.timings.tuned_us if self.timings else None

    @property
    def speedup(self) -> float | None:
        if self.gain:  # the times give it too, but rounding could take it out of its interval
            return self.gain.speedup
        return self.timings.speedup if self.timings and self.tuned_us else None

    @property
    def tflops(self) -> float | None:
        return self.flops / self.tuned_us / 1e6 if self.flops and self.tuned_us else None


@dataclass(frozen=True)
class TaskResult:
    """The results of a task's dispatches, which are those that one matcher reaches."""

    results: Mapping[Dispatch, DispatchResult]
    entry: Entry | None = None

    @staticmethod
    def without_entry(dispatches: Iterable[Dispatch], verdict: Verdict, why: str) -> "TaskResult":
        return TaskResult({found: DispatchResult.of(found, verdict, why) for found in dispatches})

    @staticmethod
    def of_error(dispatches: Iterable[Dispatch], error: Exception) -> "TaskResult":
        verdict = Verdict.SKIPPED if isinstance(error, UntunableError) else Verdict.FAILED
        return TaskResult.without_entry(dispatches, verdict, str(error))

    @staticmethod
    def default_kept(defaults_us: Mapping[Dispatch, float], reason: str) -> "TaskResult":
        return TaskResult(
            {
                dispatch: DispatchResult.of(dispatch, Verdict.DEFAULT_KEPT, reason, Timings(us, us))
                for dispatch, us in defaults_us.items()
            }
        )

    @staticmethod
    def won(entry: Entry, reason: str = "") -> "TaskResult":
        results = {}
        for dispatch, score in entry.scores.items():
            notes = filter(None, (reason, _slowdowns(score.other_sizes)))
            results[dispatch] = replace(
                DispatchResult.of(dispatch, Verdict.TUNED, "; ".join(notes), score.timings),
                winner=entry.trial,
                error=score.error,
                sizes=tuple(size for size in score.sizes if size.operands),
                other_sizes=score.other_sizes,
                gain=score.gain,
            )
        return TaskResult(results, entry)

    @property
    def is_skipped(self) -> bool:
        return all(result.verdict is Verdict.SKIPPED for result in self.results.values())

    @property
    def is_recalled(self) -> bool:
        return any(result.is_recalled for result in self.results.values())

    def with_search(self, search: SearchStats) -> "TaskResult":
        return self._changed(search=search)

    def recalled(self) -> "TaskResult":
        return self._changed(reason="as an earlier run confirmed", is_recalled=True)

    def withdrawn(self, reason: str, is_defect: bool) -> "TaskResult":
        """Without its entry, and with no trace of the winner."""
        verdict, results = Verdict.FAILED if is_defect else Verdict.DEFAULT_KEPT, {}
        for dispatch, won in self.results.items():
            timings = won.timings and Timings(
                won.timings.default_us, None if is_defect else won.timings.default_us
            )
            results[dispatch] = replace(
                DispatchResult.of(dispatch, verdict, reason, timings),
                search=won.search,
                is_recalled=is_defect and won.is_recalled,
            )
        return TaskResult(results)

    def _changed(self, **changes: Any) -> "TaskResult":
        results = {found: replace(result, **changes) for found, result in self.results.items()}
        return TaskResult(results, self.entry)


def _slowdowns(sizes: Iterable[SizeResult]) -> str:
    slowed = ", and ".join(
        f"{1 / size.timings.speedup:.2f}x at {','.join(map(str, size.operands))}"
        for size in sizes
        if size.is_slower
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
        verdicts = (result.verdict for result in self.dispatches)
        return bool(self.wrong_results) or Verdict.FAILED in verdicts

    @property
    def is_conclusive(self) -> bool:
        """Whether its spec says something: a win, or that the default was tried and is best."""
        searches = (result.search for result in self.dispatches)
        timed_any = any(search.trials > sum(search.failures.values()) for search in searches)
        is_settled = timed_any and not self.interrupted and not self.any_failed
        return not self.unreviewed and bool(self.entries or self.rewrites or is_settled)
