"""A confirmed win, on its way into the spec."""

from collections.abc import Sequence
from dataclasses import dataclass

from candidates.spec import SpecEntry
from tuner.dispatch import Dispatch
from tuner.finals import Standing


@dataclass(frozen=True)
class Reached:
    """A dispatch that an entry configures, and how it fared in the finals."""

    dispatch: Dispatch
    harness: str
    standing: Standing


@dataclass(frozen=True, eq=False)
class Entry:
    config: str
    reached: Sequence[Reached]

    def for_spec(self) -> SpecEntry:
        comment = "\n".join(map(_describe_gain, self.reached))
        return SpecEntry(self.reached[0].dispatch.problem, self.config, comment)


def _describe_gain(reached: Reached) -> str:
    before, after = reached.standing.default_us, reached.standing.tuned_us
    name = reached.dispatch.name
    return f"{name}: {before:.1f} us -> {after:.1f} us, {before / after:.2f}x"
