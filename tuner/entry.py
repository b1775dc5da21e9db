"""A confirmed win, on its way into the spec."""

from collections.abc import Mapping
from dataclasses import dataclass

from candidates.recipes.lowering import recipe_in
from candidates.spec import SpecEntry
from tuner.dispatch import Dispatch
from tuner.inputs.source import Source
from tuner.trial import Standing, Trial


@dataclass(frozen=True, eq=False)
class Entry:
    trial: Trial
    standings: Mapping[Dispatch, Standing]  # of every dispatch that the entry reaches
    stand_in: str | None = None  # the config that it was measured against, if the default is broken

    @property
    def is_recipe(self) -> bool:
        return recipe_in(self.trial.config) is not None

    def reaches(self, source: Source) -> bool:
        return any(each.executables_in(source) for each in self.standings)

    def for_spec(self) -> SpecEntry:
        gains = (
            f"{dispatch.name}: {each.default_us:.1f} us -> {each.tuned_us:.1f} us, "
            f"{each.default_us / each.tuned_us:.2f}x"
            for dispatch, each in self.standings.items()
        )
        return SpecEntry(next(iter(self.standings)).problem, self.trial.config, "\n".join(gains))

    def stand_in_for_spec(self) -> SpecEntry | None:
        first = next(iter(self.standings))
        comment = f"{first.name}: in place of IREE's default, which is broken"
        return SpecEntry(first.problem, self.stand_in, comment) if self.stand_in else None
