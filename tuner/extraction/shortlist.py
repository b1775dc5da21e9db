"""Chooses which of the many shapes of a file or suite are worth a compile."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from tuner.inputs.wanted import Wanted, WantedShape
from tuner.program.dispatch import Case, Found, Inventory


@dataclass(frozen=True)
class Shortlist:
    """The `count` costliest that can be tuned, among those whose name holds `name_part`."""

    count: int | None = None
    name_part: str = ""
    # Leaves out the dispatches that the command would skip after all.
    usable: Callable[[Inventory], Inventory] = lambda inventory: inventory

    def read(
        self, inputs: Sequence[Wanted], read_all: Callable[[Sequence[Wanted]], Iterable[Inventory]]
    ) -> None:
        """Calls `read_all` on the inputs that cannot wait, and then on batches of the others."""
        optional = [] if self.count is None else list(filter(_can_wait, inputs))
        read_all([wanted for wanted in inputs if not (optional and _can_wait(wanted))])
        name_part = self.name_part.partition("#")[0]  # which tells a shape's dispatches apart
        missing = self.count or 0
        waiting = [shape for shape in optional if missing and name_part in shape.name]
        waiting.sort(key=lambda shape: (shape.name != name_part, -estimate(shape).cost))
        while waiting and missing > 0:
            # An entry reaches shapes that differ only in what is fused, and is verified on each.
            chosen = set(map(_product, waiting[:missing]))
            inventories = read_all([shape for shape in waiting if _product(shape) in chosen])
            missing -= sum(bool(self.usable(inventory).dispatches) for inventory in inventories)
            waiting = [shape for shape in waiting if _product(shape) not in chosen]


def estimate(wanted: WantedShape) -> Found:
    """What a shape says of its dispatch, without a compile."""
    shape = wanted.shape
    return Found(
        name=wanted.name,
        kind=shape.kind,
        calls=wanted.calls,
        description=shape.describe(),
        cases=(Case((), (), {}, shape.flops, shape.traffic_bytes),),
    )


def _can_wait(wanted: Wanted) -> TypeGuard[WantedShape]:
    """A dynamic shape has no cost until its program is given sizes."""
    return isinstance(wanted, WantedShape) and bool(wanted.where) and "?" not in _product(wanted)


def _product(wanted: WantedShape) -> tuple[int | str, ...]:
    return tuple(wanted.shape.describe().values())
