"""Reads the gains that a check is held to, from a report of `tune`, `check` or `compare`."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.dispatch import Found
from tuner.errors import InputError
from tuner.files import read_text
from tuner.fingerprint import fingerprint
from tuner.gain import Gain
from tuner.json_output import FORMAT

_MAX_BYTES = 64 * 2**20
_ADVICE = "`tune --report` or `check --update-baseline` writes one"


@dataclass(frozen=True)
class _Figure:
    name: str
    fingerprint: object
    problem: object
    sizes: list[object] | None  # the numbers that a dynamic dispatch was called with
    gain: Gain

    def is_like(self, dispatch: Found) -> bool:
        """For a report without fingerprints, or a dispatch that IREE now forms in another way."""
        sizes = sorted(list(case.scalars) for case in dispatch.cases if case.scalars)
        return self.problem in (None, dispatch.description) and self.sizes in (None, sizes)


@dataclass(frozen=True)
class Baseline:
    path: Path
    conditions: Mapping[str, object]
    figures: Sequence[_Figure]

    def require_same(self, **conditions: str) -> None:
        for name, value in conditions.items():
            if (theirs := self.conditions.get(name)) not in (None, value):
                raise InputError(
                    f"{self.path} is a baseline for another {name}: {theirs}, and this is {value}. "
                    "Their gains cannot be compared. Name a new file with --baseline, and add "
                    "--update-baseline to write it."
                )

    def gain_of(self, dispatch: Found) -> Gain | None:
        if not dispatch.cases:
            return None
        same = [each for each in self.figures if each.fingerprint == fingerprint(dispatch)]
        named = [each for each in same or self.figures if each.name == dispatch.name]
        found = (named or same) if same else [each for each in named if each.is_like(dispatch)]
        return found[0].gain if found else None


def read_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise InputError(f"There is no baseline at {path}. Add --update-baseline to write it.")
    try:
        report = json.loads(read_text(path, _MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a report in JSON ({error}); {_ADVICE}.") from error
    if not (isinstance(report, dict) and type(report.get("format")) is int):
        raise InputError(f"{path} is not a report of iree-tune; {_ADVICE}.")
    if report["format"] > FORMAT:
        raise InputError(f"{path} has format {report['format']}. Upgrade iree-tune to read it.")
    lists = report.get("dispatches"), report.get("also_reached", [])
    if not (isinstance(report.get("device"), str) and all(isinstance(e, list) for e in lists)):
        raise InputError(f"{path} holds no times from a device; {_ADVICE}.")
    figures = (_figure(row, path) for rows in lists for row in rows or ())
    return Baseline(path, report, list(filter(None, figures)))


def _figure(row: Any, path: Path) -> _Figure | None:
    if not (isinstance(row, dict) and isinstance(row.get("name"), str)):
        raise InputError(f"{path} has a dispatch without a name; {_ADVICE}.")

    def number(key: str) -> float | None:
        value = row.get(key)
        if value is not None and not (type(value) in (int, float) and 0 < value < math.inf):
            raise InputError(f"In {path}, {key} of {row['name']} is {value!r}, not a time or gain.")
        return value

    default_us, tuned_us = number("default_us"), number("tuned_us")
    if not (default_us and tuned_us):
        return None
    # The interval goes by its width, so that it follows times that someone has edited.
    speedup, stated = default_us / tuned_us, number("speedup") or 1
    low, high = ((number(key) or stated) / stated for key in ("speedup_low", "speedup_high"))
    gain = Gain(default_us, speedup, speedup * min(low, 1), speedup * max(high, 1))
    return _Figure(row["name"], row.get("fingerprint"), row.get("problem"), _sizes(row), gain)


def _sizes(row: Mapping[str, Any]) -> list[object] | None:
    try:
        return sorted(each["operands"] for each in row["sizes"]) or None
    except (KeyError, TypeError):
        return None
