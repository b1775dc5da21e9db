"""Reads the sizes, words and settings of a shape. Each `ValueError` completes "Bad shape: "."""

import re
from collections.abc import Collection, Sequence

from tuner.errors import suggestion
from tuner.shapes.base import DYNAMIC, Sizes
from tuner.shapes.precision import ALIASES

MAX_TENSOR_ELEMENTS = 2**32


class Words:
    """What follows a shape's sizes: plain words, and settings such as `pad=1`."""

    def __init__(
        self, options: Sequence[str], words: Collection[str], settings: Collection[str]
    ) -> None:
        self._words: list[str] = []
        self._settings: dict[str, str] = {}
        for option in options:
            name, equals, value = (part.strip() for part in option.partition("="))
            name, value = ALIASES.get(name, name), ALIASES.get(value, value)
            if name not in (known := settings if equals else words):
                hint = suggestion(name, known)
                raise ValueError(f"'{name}' is not a type, layout or option. {hint}")
            if not equals:
                self._words.append(name)
            elif self._settings.setdefault(name, value) != value:
                raise ValueError(f"{name}= is given twice.")

    def among(self, choices: Collection[str]) -> tuple[str, ...]:
        return tuple(word for word in self._words if word in choices)

    def one_of(self, choices: Sequence[str], default: str | None = None) -> str:
        """The choice that is named, or else the default, or else the first."""
        named = list(dict.fromkeys(self.among(choices)))
        if len(named) > 1:
            raise ValueError(f"it names both {named[0]} and {named[1]}. Keep one.")
        return named[0] if named else default or choices[0]

    def has(self, setting: str) -> bool:
        return setting in self._settings

    def choice(self, setting: str, choices: Collection[str], default: str) -> str:
        value = self._settings.get(setting, default)
        if value != default and value not in choices:
            listed = ", ".join(dict.fromkeys([default, *choices]))
            raise ValueError(f"{setting}= cannot be '{value}' here. Choose from {listed}.")
        return value

    def number(self, setting: str, default: int) -> int:
        return self.per_axis(setting, (default,))[0]

    def per_axis(self, setting: str, default: Sizes, smallest: int = 1) -> Sizes:
        if setting not in self._settings:
            return default
        rank = len(default)
        form = f"one size for {setting}=" + (f", or {rank}," if rank > 1 else "")
        sizes = read_sizes(self._settings[setting], (1, rank), form, smallest)
        return sizes * (rank // len(sizes))


def read_sizes(
    text: str, counts: Collection[int], form: str, smallest: int = 1, dynamic: int = 0
) -> Sizes:
    """Each of the first `dynamic` sizes may be `?`."""
    parts = [part.strip() for part in re.split("[x\N{MULTIPLICATION SIGN}]", text)]
    if "?" in parts[dynamic:]:
        raise ValueError(f"the `?` in '{text}' stands for a size that cannot be dynamic.")
    given = [part for part in parts if part != "?"]
    if len(parts) not in counts or not all(re.fullmatch("[0-9]+", part) for part in given):
        raise ValueError(f"expected {form} in whole numbers, but found '{text}'.")
    if any(len(part) > 20 or int(part) > MAX_TENSOR_ELEMENTS for part in given):
        raise ValueError(f"it is too large for memory: a size may be {MAX_TENSOR_ELEMENTS:,}.")
    if any(int(part) < smallest for part in given):
        raise ValueError(f"sizes must be at least {smallest}, but found '{text}'.")
    return tuple(DYNAMIC if part == "?" else int(part) for part in parts)
