"""What every kind of shape has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from candidates.problem import Description
from tuner.shapes.precision import element_bytes

DYNAMIC = -1  # written as `?`

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    """A row-major tensor. Axes with one name have one size throughout a shape."""

    dtype: str
    axes: tuple[str, ...]
    sizes: Sizes

    @staticmethod
    def over(dtype: str, axes: Iterable[str], sizes: Mapping[str, int]) -> "Operand":
        """It leaves out the axes that `sizes` lacks."""
        present = tuple(axis for axis in axes if axis in sizes)
        return Operand(dtype, present, tuple(sizes[axis] for axis in present))

    @property
    def elements(self) -> int:
        return volume(self.sizes)

    @property
    def size_of(self) -> dict[str, int]:
        return dict(zip(self.axes, self.sizes, strict=True))


class Shape(ABC):
    """Its `str` is its usual spelling. Its counts take a dynamic size as 1."""

    kind: ClassVar[str]
    described: ClassVar[tuple[str, ...]]  # the fields that reports show
    dtype: str

    @property
    @abstractmethod
    def arguments(self) -> dict[str, Operand]:
        """What its program takes, by name and in order."""

    @property
    @abstractmethod
    def result(self) -> Operand: ...

    @property
    @abstractmethod
    def flops(self) -> int: ...

    def describe(self) -> Description:
        return {name: shown(getattr(self, name)) for name in self.described}

    @property
    def tensors(self) -> tuple[Operand, ...]:
        """All that its program takes or makes."""
        return *self.arguments.values(), self.result

    @property
    def traffic_bytes(self) -> int:
        operands = (*self.arguments.values(), self.result)
        return sum(operand.elements * element_bytes(operand.dtype) for operand in operands)


def volume(sizes: Iterable[int]) -> int:
    return abs(math.prod(sizes))


def joined(sizes: Iterable[int | str]) -> str:
    return "x".join(map(str, sizes))


def spell(kind: str, sizes: Iterable[int | str], *words: str, **settings: object) -> str:
    """Empty words and settings are left out. A setting may be a list, with a size for each axis."""
    given = (
        f"{name.replace('_', '-')}={joined(value) if isinstance(value, list) else value}"
        for name, value in settings.items()
        if value != ""
    )
    return ",".join([f"{kind}:{joined(sizes)}", *filter(None, words), *given])


def unless(value: object, usual: object) -> str:
    return "" if value == usual else str(value)


def shown(value: int | str) -> int | str:
    return "?" if value == DYNAMIC else value
