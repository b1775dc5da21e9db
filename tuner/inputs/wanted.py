"""Shapes that have no program yet, and lines of a file that will never have one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from candidates.target import Target
from tuner.errors import InputError
from tuner.program.source import Source
from tuner.shapes import Shape, for_target, why_unsupported

_REASONS_IN_AN_ERROR = 3


@dataclass(frozen=True)
class WantedShape:
    shape: Shape
    calls: int = 1
    # What it is called if it is skipped, such as `shapes.csv:7`. One that the command line names
    # has no such place, and is refused instead.
    where: str = ""
    file: str = ""  # empty in a shipped suite, where each shape counts alike

    @property
    def name(self) -> str:
        return str(self.shape)

    def source(self) -> Source:
        source = Source.of_shape(self.shape, self.calls, in_suite=bool(self.where))
        return replace(source, file=self.file)


@dataclass(frozen=True)
class BadLine:
    where: str
    reason: str
    calls: int
    kind: str = "other"


Wanted = Source | WantedShape | BadLine


def settled_for(target: Target, inputs: Sequence[Wanted]) -> list[Wanted]:
    """Each shape comes once, in the target's own types, or as a bad line if it is unsupported."""
    settled: dict[Shape | int, Wanted] = {}
    for position, given in enumerate(inputs):
        wanted = _on_target(given, target) if isinstance(given, WantedShape) else given
        if not isinstance(wanted, WantedShape):
            settled[position] = wanted
        elif isinstance(first := settled.get(wanted.shape), WantedShape):
            where = wanted.where and first.where
            settled[wanted.shape] = replace(first, calls=first.calls + wanted.calls, where=where)
        else:
            settled[wanted.shape] = wanted
    return list(settled.values())


def _on_target(wanted: WantedShape, target: Target) -> WantedShape | BadLine:
    shape = for_target(wanted.shape, target)
    if not (reason := why_unsupported(shape, target)):
        return replace(wanted, shape=shape)
    if not wanted.where:
        raise InputError(f"{wanted.name} cannot be tuned: {reason}.")
    return BadLine(wanted.where, reason, wanted.calls, shape.kind)


def first_reasons(faults: Sequence[tuple[str, str]]) -> str:
    """Takes places with their reasons, and gives a few different ones a line each."""
    first_places = {reason: where for where, reason in reversed(faults)}
    reasons = list(dict.fromkeys(reason for _, reason in faults))[:_REASONS_IN_AN_ERROR]
    lines = [f"{first_places[reason]}: {reason}" for reason in reasons]
    if len(faults) > len(lines):
        lines.append(f"and {len(faults) - len(lines):,} more")
    return "".join(f"\n  {line}" for line in lines)
