"""The kinds of value that options take, and how a value of each is checked."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from tuner.errors import InputError


@dataclass(frozen=True)
class Kind:
    parsed_as: Any  # the type that the command line's words become
    metavar: str | None
    expected: str  # completes "it must be ..."
    convert: Callable[[Any], Any]  # gives the value to keep, or None to refuse it
    unset: object = None

    def read(self, value: object, where: str) -> Any:
        if (kept := self.convert(value)) is None:
            raise InputError(f"{where} must be {self.expected}, not {value!r}.")
        return kept


def whole_number(least: int = 1, most: int = 2**32 - 1) -> Kind:
    def convert(value: Any) -> int | None:
        return int(value) if _is_number(value, Integral) and least <= value <= most else None

    return Kind(int, "N", f"a whole number from {least} to {most:,}", convert)


def share(may_be_zero: bool) -> Kind:
    """5%, 5 and 0.05 are all the same. A bare 1 could be either 1% or 100%."""

    def convert(value: Any) -> float | None:
        found = re.fullmatch(r"([0-9]*[.]?[0-9]+(?:e-[0-9]+)?) ?(%?)", str(value).strip())
        if not found or (number := float(found[1]), found[2]) == (1, ""):
            return None
        part = number / 100 if found[2] or number > 1 else number
        return part if part <= 10 and (may_be_zero or part > 0) else None

    least = "from 0" if may_be_zero else "above 0 and"
    return Kind(str, "SHARE", f"a share {least} up to 1000%, such as 5% or 0.05", convert)


def text(metavar: str) -> Kind:
    return Kind(str, metavar, "text", _text)


def texts(metavar: str) -> Kind:
    return Kind(list[str], metavar, "text or a list of texts", _texts, ())


def path(metavar: str = "FILE") -> Kind:
    return Kind(Path, metavar, "a path", _path)


def _is_number(value: object, of_type: type) -> bool:
    return isinstance(value, of_type) and not isinstance(value, bool)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _text(value: object) -> str | None:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    return value if isinstance(value, str) and value.strip() and "\0" not in value else None


def _texts(value: object) -> tuple[str | None, ...] | None:
    items = tuple(map(_text, _listed(value)))
    return items if all(items) else None


def _path(value: object) -> Path | None:
    return Path(name).expanduser() if (name := _text(value)) else None


def _switch(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def _seconds(value: Any) -> float | None:
    return float(value) if _is_number(value, Real) and 0 < value <= 1e6 else None


def _sizes(value: object) -> tuple[str | None, ...] | None:
    """Bare numbers are one list of sizes."""
    items = _listed(value)
    are_numbers = items and all(_is_number(item, Integral) for item in items)
    return _texts(",".join(map(str, items)) if are_numbers else value)


SWITCH = Kind(bool, None, "true or false", _switch, False)
SECONDS = Kind(float, "SECONDS", "a number of seconds above 0, and at most 1,000,000", _seconds)
SIZES = Kind(list[str], "[NAME=]SIZES", "text or a list of texts", _sizes, ())
