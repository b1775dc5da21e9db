"""The sizes that the user wants dynamic dimensions to be tuned for."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.errors import InputError, suggestion

DEFAULT_SIZES = (32, 128, 512)
MAX_SIZES = 8
_MAX_SIZE = 2**31 - 1


@dataclass(frozen=True)
class Dims:
    """Lists of sizes go together by position, and a list of one goes with every position."""

    unnamed: tuple[int, ...] | None = None
    named: tuple[tuple[str, tuple[int, ...]], ...] = ()

    @staticmethod
    def parse(texts: Sequence[str]) -> "Dims":
        lists: dict[str, tuple[int, ...]] = {}
        for text in texts:
            name, _, sizes = (part.strip() for part in text.rpartition("="))
            if name.lower() in lists:
                raise InputError(f"--dim is given twice for {name or 'all dimensions'}.")
            lists[name.lower()] = _sizes(sizes, text)
        if len({len(sizes) for sizes in lists.values()} - {1}) > 1:
            raise InputError("Each --dim must list one size, or as many as the others do.")
        return Dims(lists.pop("", None), tuple(lists.items()))

    def named_sizes(self, names: Sequence[str]) -> tuple[int, ...] | None:
        """Those given for a dimension that has these names. The last match counts."""
        matches = (sizes for pattern, sizes in reversed(self.named) if _matches(pattern, names))
        return next(matches, None)

    def require_known(self, known: Sequence[tuple[str, ...]]) -> None:
        """`known` has all the names of each dynamic dimension."""
        shown = list(dict.fromkeys(names[0] for names in known))
        for pattern, _ in self.named:
            if not any(_matches(pattern, names) for names in known):
                hint = suggestion(pattern, shown) if shown else "The input has none."
                raise InputError(f"--dim names '{pattern}', which is no dynamic dimension. {hint}")

    @property
    def unnamed_sizes(self) -> tuple[int, ...]:
        count = max((len(sizes) for _, sizes in self.named), default=1)
        is_compatible = count in (1, len(DEFAULT_SIZES))
        return self.unnamed or (DEFAULT_SIZES if is_compatible else DEFAULT_SIZES[1:2])


def _matches(pattern: str, names: Sequence[str]) -> bool:
    lowered = [name.lower() for name in names]
    return pattern in lowered or bool(fnmatch.filter(lowered, pattern))


def _sizes(listed: str, text: str) -> tuple[int, ...]:
    parts = [part for part in re.split(r"[,;\s]+", listed) if part]
    if not parts or not all(re.fullmatch("[0-9]{1,10}", part) for part in parts):
        raise InputError(f"Bad --dim '{text}'. Write it as 1,128,2048 or as NAME=1,128,2048.")
    sizes = tuple(map(int, parts))
    if not all(1 <= size <= _MAX_SIZE for size in sizes):
        raise InputError(f"Bad --dim '{text}': a size must be from 1 to {_MAX_SIZE:,}.")
    if len(sizes) > MAX_SIZES:
        raise InputError(f"Bad --dim '{text}': it may list up to {MAX_SIZES} sizes.")
    return sizes
