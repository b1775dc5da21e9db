"""What every way of rewriting a product offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from iree.compiler import ir

from candidates.problem import Problem
from candidates.rewrites.products import Product
from candidates.space import Knobs
from candidates.target import Target


@dataclass(frozen=True)
class Method(ABC):
    kind: ClassVar[str]

    @staticmethod
    @abstractmethod
    def applies_to(problem: Problem) -> bool: ...

    @staticmethod
    @abstractmethod
    def may_pay(problem: Problem, target: Target) -> bool: ...

    @classmethod
    @abstractmethod
    def choices(
        cls, problem: Problem, target: Target, size: int, others: Collection[Problem]
    ) -> list[Self]:
        """The few to try on a summed loop of this size, in a spec that must also serve `others`."""

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def knobs(self) -> Knobs:
        """As its trials are stored."""

    @abstractmethod
    def build(self, op: ir.Operation, operands: Sequence[ir.Value], loop: int) -> ir.Value:
        """Ordinary ops, at the insertion point, that give what `op` would on these operands."""


@dataclass(frozen=True)
class Rewrite:
    product: Product
    method: Method
