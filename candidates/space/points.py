"""A table of points with one NumPy column per knob, so that whole spaces are filtered at once."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Points:
    columns: dict[str, Column]

    @staticmethod
    def of_rows(names: Sequence[str], rows: Iterable[Sequence[int]]) -> "Points":
        table = np.array(list(rows), dtype=np.int64).reshape(-1, len(names))
        return Points(dict(zip(names, table.T, strict=True)))

    @staticmethod
    def concatenate(parts: Sequence["Points"]) -> "Points":
        return Points({name: np.concatenate([p[name] for p in parts]) for name in parts[0].columns})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def cross(self, other: "Points") -> "Points":
        """Every point of this table combined with every point of the other."""
        ours = {name: np.repeat(column, len(other)) for name, column in self.columns.items()}
        theirs = {name: np.tile(column, len(self)) for name, column in other.columns.items()}
        return Points(ours | theirs)

    def vary(self, **choices: Iterable[int]) -> "Points":
        """Adds knobs, repeating each point for every combination of their values."""
        return self.cross(Points.of_rows(list(choices), itertools.product(*choices.values())))

    def assign(self, **values: int) -> "Points":
        """Adds knobs that have one value at every point."""
        added = {name: np.full(len(self), value, np.int64) for name, value in values.items()}
        return Points({**self.columns, **added})

    def narrowed(self) -> "Points":
        """The same points in a quarter of the memory, for storage and not for arithmetic."""
        return Points({name: column.astype(np.int16) for name, column in self.columns.items()})

    def select(self, rows: Mask | Column) -> "Points":
        return Points({name: column[rows] for name, column in self.columns.items()})


def ceil_div(numerator: Column | int, denominator: Column | int) -> Column:
    return np.asarray(-(-numerator // denominator))


def divisors(number: int, limit: int) -> list[int]:
    return [d for d in range(1, min(number, limit) + 1) if number % d == 0]


def powers_of_two(limit: int) -> list[int]:
    return [1 << exponent for exponent in range(limit.bit_length())]


def map_column(function: Callable[[int], int], column: Column) -> Column:
    """Calls the function once for each distinct value."""
    table = np.bincount(column)
    distinct = np.flatnonzero(table)
    table[distinct] = [function(int(value)) for value in distinct]
    return table[column]
