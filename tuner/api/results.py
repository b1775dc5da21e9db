"""What the API returns: plain values, whose fields have the names and meanings of the JSON's."""

import json
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin


@dataclass(frozen=True)
class _Result:
    _json: str = field(repr=False)

    @classmethod
    def from_json(cls, text: str, **more: object) -> Self:
        result: Self = _read(cls, json.loads(text) | more | {"_json": text})
        return result

    def to_json(self) -> str:
        """What the command prints with --json, which has further fields."""
        return self._json


def _read(kind: Any, value: Any) -> Any:
    if get_origin(kind) is tuple:
        return tuple(_read(get_args(kind)[0], item) for item in value)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{own.name: _read(own.type, value.get(own.name)) for own in fields(kind)})
    return value


@dataclass(frozen=True)
class _Dispatch:
    name: str
    kind: str
    calls: int
    problem: dict[str, int | str]


@dataclass(frozen=True)
class _TimedDispatch(_Dispatch):
    reason: str
    default_us: float | None
    tuned_us: float | None
    speedup: float | None


@dataclass(frozen=True)
class TunedDispatch(_TimedDispatch):
    status: Literal["tuned", "default-kept", "skipped", "failed"]
    trials: int


@dataclass(frozen=True)
class TunedModel:
    input: str
    function: str
    dims: dict[str, int]
    default_ms: float | None
    tuned_ms: float | None
    speedup: float | None
    note: str


@dataclass(frozen=True)
class TuneResult(_Result):
    spec: Path
    apply_flags: tuple[str, ...]
    written: bool  # a run with nothing to show leaves an earlier spec as it was
    backup_note: str | None  # which entries of that spec were lost, and where its copy is
    proven: bool
    interrupted: bool
    wrong_results: tuple[str, ...]
    dispatches: tuple[TunedDispatch, ...]
    models: tuple[TunedModel, ...]

    @property
    def ok(self) -> bool:
        """Whether no dispatch failed, and none keeps a default that gives wrong results."""
        return not self.wrong_results and all(row.status != "failed" for row in self.dispatches)


@dataclass(frozen=True)
class CheckedEntry:
    name: str
    line: int
    status: Literal["applies", "dead", "shadowed", "ignored", "broken"]
    reason: str
    dispatches: tuple[str, ...]


@dataclass(frozen=True)
class CheckedDispatch(_TimedDispatch):
    status: Literal["passed", "accepted", "skipped", "inconclusive", "regressed", "wrong"]
    baseline_speedup: float | None


@dataclass(frozen=True)
class CheckResult(_Result):
    status: Literal["passed", "failed", "inconclusive"]
    summary: str  # the findings, in sentences
    entries: tuple[CheckedEntry, ...]
    dispatches: tuple[CheckedDispatch, ...]


@dataclass(frozen=True)
class ComparedDispatch(_TimedDispatch):
    status: Literal["tuned", "not-tuned", "skipped", "failed"]
    vendor_us: float | None
    vendor_share: float | None


@dataclass(frozen=True)
class CompareResult(_Result):
    device: str
    mean_speedup: float | None
    mean_vendor_share: float | None
    dispatches: tuple[ComparedDispatch, ...]


@dataclass(frozen=True)
class ListedDispatch(_Dispatch):
    flops: int
    time_us: float | None  # these two only from a profile
    share: float | None


@dataclass(frozen=True)
class SkippedDispatch:
    where: str
    reason: str


@dataclass(frozen=True)
class ListResult(_Result):
    target: str
    dispatches: tuple[ListedDispatch, ...]
    skipped: tuple[SkippedDispatch, ...]
