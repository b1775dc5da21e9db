"""Chooses which of the many shapes of a file or suite are worth a compile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tuner.inputs.wanted import Wanted, WantedShape
from tuner.program.dispatch import Case, Found, Inventory


@dataclass(frozen=True)
class Shortlist:
    """The `count` costliest that can be tuned, among those whose name holds `name_part`."""

    count: int | None = None
    name_part: str = ""
    # Leaves out the dispatches that the command would skip after all.
    usable: Callable[[Inventory], Inventory] = lambda inventory: inventory

    def split(self, inputs: Sequence[Wanted]) -> tuple[list[Wanted], list[WantedShape]]:
        """Those that are read in any case, and those that must be chosen."""
        certain: list[Wanted] = []
        optional = []
        for each in inputs:
            if self.count is not None and isinstance(each, WantedShape) and _can_wait(each):
                optional.append(each)
            else:
                certain.append(each)
        return certain, optional

    def batches(
        self, shapes: Sequence[WantedShape], tunable: Callable[[], int]
    ) -> Iterator[list[WantedShape]]:
        """Goes on until `tunable`, which counts among the batches so far, reaches `count`."""
        name_part = self.name_part.partition("#")[0]  # which tells a shape's dispatches apart
        waiting = [each for each in shapes if self.count and name_part in each.name]
        waiting.sort(key=lambda each: (each.name != name_part, -estimate(each).cost))
        while waiting and (missing := (self.count or 0) - tunable()) > 0:
            # An entry reaches shapes that differ only in what is fused, and is verified on each.
            chosen = set(map(_product, waiting[:missing]))
            yield [each for each in waiting if _product(each) in chosen]
            waiting = [each for each in waiting if _product(each) not in chosen]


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


def _can_wait(wanted: WantedShape) -> bool:
    """A dynamic shape has no cost until its program is given sizes."""
    return bool(wanted.where) and "?" not in wanted.shape.describe().values()


def _product(wanted: WantedShape) -> tuple[int | str, ...]:
    return tuple(wanted.shape.describe().values())
