"""What a run found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from candidates.problem import Description
from tuner.dispatch import Dispatch, Skipped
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
    def of(dispatch: Dispatch | Skipped, verdict: Verdict, reason: str = "") -> "DispatchResult":
        flops = dispatch.problem.flops if isinstance(dispatch, Dispatch) else None
        name, kind, calls = dispatch.name, dispatch.kind, dispatch.calls
        return DispatchResult(name, kind, calls, dispatch.description, verdict, reason, flops)

    @property
    def speedup(self) -> float | None:
        return self.default_us / self.tuned_us if self.default_us and self.tuned_us else None

    @property
    def tflops(self) -> float | None:
        return self.flops / self.tuned_us / 1e6 if self.flops and self.tuned_us else None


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
