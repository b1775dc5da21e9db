"""What a family of recipes provides."""

import re
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeGuard, TypeVar

from iree.compiler import ir

from candidates.allowed import Precision
from candidates.problem import Problem
from candidates.recipes.geometry import Geometry
from candidates.space import Knob, Knobs, Order
from candidates.space.points import Floats, Points
from candidates.target import GpuTarget


@dataclass(frozen=True)
class Recipe:
    """Each field is a knob: a number or an `IntEnum`.

    The names of knobs and of their choices are public, and a choice keeps its number. A later knob
    needs a default that gives the kernels of before. At that value it is left out of configs and
    names, so stored trials stay valid.
    """

    # Spells the knobs that the family was released with. Names depend on it, so it never changes.
    released: ClassVar[str]

    @classmethod
    def of(cls, knobs: Knobs) -> Self:
        types = {field.name: field.type for field in fields(cls) if field.name in knobs}
        return cls(**{name: _typed(kind, knobs[name]) for name, kind in types.items()})

    @classmethod
    def space_knobs(cls, **absent: int) -> list[Knob]:
        """A point or a stored trial that lacks one is taken to have its default, or `absent`."""
        knobs = []
        for field in fields(cls):
            code = absent.get(field.name, 0) if field.default is MISSING else int(field.default)
            knobs.append(Knob(field.name, [*getattr(field.type, "__members__", ())], code))
        return knobs

    @property
    def knobs(self) -> Knobs:
        """As its config holds them."""
        kept = {*self._released_knobs, *self._later_knobs}
        return {name: getattr(v, "name", v) for name, v in vars(self).items() if name in kept}

    @property
    def identity(self) -> str:
        later = (f" {name}={self.knobs[name]}" for name in sorted(self._later_knobs))
        return self.released.format_map(vars(self)) + "".join(later)

    @property
    def _released_knobs(self) -> list[str]:
        return re.findall(r"{(\w+)", self.released)

    @property
    def _later_knobs(self) -> set[str]:
        changed = {knob.name for knob in fields(self) if getattr(self, knob.name) != knob.default}
        return changed.difference(self._released_knobs)


def _typed(kind: Any, value: int | str) -> Any:
    return int(value) if kind is int else kind[value]


class Launch(NamedTuple):
    threads: int
    subgroup_size: int
    order: Order = Order.default


P = TypeVar("P", bound=Problem)
R = TypeVar("R", bound=Recipe)
G = TypeVar("G", bound=Geometry)


@dataclass(frozen=True)
class Family(Generic[P, R, G]):
    """The recipes of one instruction set for one kind of op."""

    name: str  # that its configs carry, before their label
    revision: int  # raise it when the same recipe would give another kernel
    pipeline: str  # the `pipeline` knob's value at its points
    knobs: Sequence[Knob]
    recipe: type[R]
    # Whether the op and the way that its inputs lie in memory have a geometry.
    fits: Callable[[Problem], TypeGuard[P]]
    # The legal points with their estimates, or None for a target or types that it does not take.
    points: Callable[[P, GpuTarget, Precision], tuple[Points, Floats] | None]
    geometry: Callable[[P, R], G]
    launch: Callable[[R], Launch]
    label: Callable[[R, G], str]  # starts with a tile, such as 64x32
    # Spells all of the geometry that the label does not. Names depend on it, so it never changes.
    spell_geometry: Callable[[R, G], str]
    # Builds the function of this name that replaces one workgroup's op.
    emit: Callable[[str, R, G], ir.Operation]
