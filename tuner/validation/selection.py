"""Which of a run's entries go into its spec. Dropping one must not bring back a broken default."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from candidates.errors import UntunableError
from candidates.spec.writer import render_spec
from tuner.errors import DefaultError, DispatchError
from tuner.results.entry import Choice, Entry
from tuner.results.progress import Progress
from tuner.tuning.group_tuning import GroupTuner
from tuner.validation.proof import Faults


class Selection:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.dropped: Faults = {}
        self._successors: dict[Choice, Entry | None] = {}

    def kept(self, choices: Sequence[Choice]) -> tuple[Choice, ...]:
        """With fallbacks in the place of those that need them."""
        return tuple(filter(None, (self._successors.get(each, each) for each in choices)))

    def protect(self, entry: Entry) -> None:
        """Its default is broken, so the model run's baseline gets it too."""
        self._successors[entry] = entry.as_fallback()

    def drop(
        self, tuner: GroupTuner, faults: Faults, unverified: Collection[Choice | None] = ()
    ) -> bool:
        """Whether that changes the fallbacks. An `unverified` one has its default checked first."""
        originals: dict[Choice | None, Choice] = {new: old for old, new in self._successors.items()}
        is_changed = False
        for entry, fault in faults.items():
            name, original = next(iter(entry.scores)).name, originals.get(entry, entry)
            if isinstance(entry, Entry) and entry in unverified and _is_needed(tuner, entry):
                self._progress.stage(f"keeping {name}: it is right, and its default is not")
                self.protect(entry)
                is_changed = True
                continue
            successor = None
            if isinstance(entry, Entry) and entry.fallback:
                is_changed = True
                if not entry.is_own_fallback:
                    successor = entry.fallback.as_fallback()
                    fault = replace(fault, reason=f"{fault.reason}; its fallback stays")
            self._progress.stage(f"dropping {name}: {fault.reason}")
            tuner.drop(entry, successor)
            self._successors[original], self.dropped[original] = successor, fault
        return is_changed


def sparing_fallbacks(faults: Faults) -> Faults:
    """Of the model run's. Its baseline has them too, so they are the last to be suspected."""

    def is_spared(entry: Choice) -> bool:
        return isinstance(entry, Entry) and entry.is_own_fallback

    others = {e: fault for e, fault in faults.items() if not is_spared(e)}
    return others or {entry: fault for entry, fault in faults.items() if fault.is_defect}


def _is_needed(tuner: GroupTuner, entry: Entry) -> bool:
    """Whether it is right on all its dispatches, and the default of one of them is broken."""
    measurer, spec, is_needed = tuner.measurer, render_spec([entry.for_spec()]), False
    try:
        for dispatch in entry.scores:
            with measurer.draw(dispatch, tuner.checks) as drawn:
                try:
                    with measurer.benchmark(drawn):
                        pass
                except DefaultError:
                    is_needed = True
                with measurer.benchmark(drawn, spec):
                    pass
    except (UntunableError, DispatchError):
        return False
    return is_needed
