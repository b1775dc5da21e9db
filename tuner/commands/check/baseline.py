"""Reads the gains that a check is held to, from a report of `tune`, `check` or `compare`."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.commands.check.findings import Row
from tuner.commands.outputs import JSON_FORMAT
from tuner.errors import InputError
from tuner.program.dispatch import Found, Inventory
from tuner.program.fingerprint import fingerprint
from tuner.stats.gain import Gain
from tuner.system.files import read_text

_MAX_BYTES = 64 * 2**20
_ADVICE = "`tune --report` or `check --update-baseline` writes one"


@dataclass(frozen=True, eq=False)
class _Figure:
    row: Row
    gain: Gain

    def is_like(self, dispatch: Found) -> bool:
        """For a report without fingerprints, or a dispatch that IREE now forms in another way."""
        sizes = sorted(list(case.scalars) for case in dispatch.cases if case.scalars)
        is_same_problem = self.row.get("problem") in (None, dispatch.description)
        return is_same_problem and _sizes(self.row) in (None, sizes)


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
        return next((figure.gain for figure in self._figures_of(dispatch)), None)

    def absent_from(self, inventory: Inventory) -> list[Row]:
        present = {figure for found in inventory.everything for figure in self._figures_of(found)}
        return [figure.row for figure in self.figures if figure not in present]

    def _figures_of(self, dispatch: Found) -> list[_Figure]:
        if not dispatch.cases:
            return []
        own = fingerprint(dispatch)
        same = [figure for figure in self.figures if figure.row.get("fingerprint") == own]
        named = [figure for figure in same or self.figures if figure.row["name"] == dispatch.name]
        return (named or same) if same else [figure for figure in named if figure.is_like(dispatch)]


def read_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise InputError(f"There is no baseline at {path}. Add --update-baseline to write it.")
    try:
        report = json.loads(
            read_text(path, _MAX_BYTES), parse_float=_finite, parse_constant=_finite
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a report in JSON ({error}); {_ADVICE}.") from error
    if not (isinstance(report, dict) and type(report.get("format")) is int):
        raise InputError(f"{path} is not a report of iree-tune; {_ADVICE}.")
    if report["format"] > JSON_FORMAT:
        raise InputError(f"{path} has format {report['format']}. Upgrade iree-tune to read it.")
    lists = report.get("dispatches"), report.get("also_reached", []), report.get("absent", [])
    if not isinstance(report.get("device"), str) or {*map(type, lists)} != {list}:
        raise InputError(f"{path} holds no times from a device; {_ADVICE}.")
    figures = (_figure(row, path) for rows in lists for row in rows or ())
    return Baseline(path, report, list(filter(None, figures)))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _figure(row: Any, path: Path) -> _Figure | None:
    if not (isinstance(row, dict) and isinstance(row.get("name"), str)):
        raise InputError(f"{path} has a dispatch without a name; {_ADVICE}.")

    def number(key: str) -> float | None:
        value = row.get(key)
        if value is not None and not (type(value) in (int, float) and value > 0):
            raise InputError(f"In {path}, {key} of {row['name']} is {value!r}, not a time or gain.")
        return value

    default_us, tuned_us = number("default_us"), number("tuned_us")
    if not (default_us and tuned_us):
        return None
    # Only the interval's width counts, so that it follows times that someone has edited.
    speedup, low, high = default_us / tuned_us, number("speedup_low"), number("speedup_high")
    margin = math.sqrt(max(high / low, 1)) if low and high else 1
    return _Figure(row, Gain(default_us, speedup, speedup / margin, speedup * margin))


def _sizes(row: Row) -> list[object] | None:
    """The numbers that a dynamic dispatch was called with."""
    try:
        return sorted(size["operands"] for size in row["sizes"]) or None
    except (KeyError, TypeError):
        return None
