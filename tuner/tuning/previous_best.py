"""Finds what won for a dispatch before, under any release of IREE.

A release may respell a config and rename a dispatch, so a winner is known by its knobs, and a
dispatch by its fingerprint.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from candidates.space import Knobs
from tuner.compiler.iree_compile import iree_version
from tuner.program.dispatch import Dispatch
from tuner.program.fingerprint import fingerprint
from tuner.store import Conditions, Store, StoredDispatch
from tuner.store.runs import LoggedRun
from tuner.tuning.task import Seed
from tuner.workspace.plan import Plan


@dataclass(frozen=True)
class PreviousWinner:
    iree_version: str
    knobs: Knobs | None = None  # of the best single kernel, if that beat the default
    rewrite: str | None = None  # the label of one that beat that kernel
    speedup: float = 1.0


class PreviousBest:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._plan, self._stored = plan, store.dispatches()
        runs = store.runs.all()
        found, settled = _winners(store, runs), _logged_speedups(runs)

        def rank(stored: StoredDispatch) -> int:
            """An upgrade that is resumed must still measure up to the earlier release."""
            if found[stored].iree_version != iree_version():
                return 1
            return 0 if stored.id in settled else 2

        self._winners = {stored: found[stored] for stored in sorted(found, key=rank)}

    def of(self, dispatch: Dispatch) -> PreviousWinner | None:
        known = self._known_as(dispatch)
        return next((found for stored, found in self._winners.items() if stored in known), None)

    def is_known(self, dispatch: Dispatch) -> bool:
        return bool(self._known_as(dispatch))

    def seed_for(self, dispatches: Sequence[Dispatch]) -> Seed | None:
        winners = list(filter(None, map(self.of, dispatches)))
        knobs = next((winner.knobs for winner in winners if winner.knobs is not None), None)
        rewrite = next((winner.rewrite for winner in winners if winner.rewrite), None)
        return Seed(knobs, rewrite) if winners else None

    def _known_as(self, dispatch: Dispatch) -> set[StoredDispatch]:
        """Its name serves for a release whose store has nothing else to tell it by."""
        now, own = self._plan.conditions(dispatch, timer=""), fingerprint(dispatch)
        alike = [stored for stored in self._stored if _setting(stored.conditions) == _setting(now)]
        same = {old for old in alike if old.fingerprint == own or old.conditions.ir == now.ir}
        told = {stored.conditions.iree_version for stored in same}
        others = (stored for stored in alike if stored.conditions.iree_version not in told)
        return same | {old for old in others if _unnumbered(old.name) == _unnumbered(dispatch.name)}


def _setting(conditions: Conditions) -> Conditions:
    """All but what a release of IREE may change."""
    return replace(conditions, ir="", timer="", iree_version="")


def _unnumbered(name: str) -> str:
    return re.sub(r"dispatch_\d+", "dispatch", name)


def _winners(store: Store, runs: Sequence[LoggedRun]) -> Mapping[StoredDispatch, PreviousWinner]:
    """The latest first."""
    found = {}
    for win in store.wins():
        speedup = win.score.timings.speedup
        version = win.dispatch.conditions.iree_version
        found[win.dispatch] = PreviousWinner(version, win.trial.knobs, speedup=speedup)
    rewrites, logged = store.rewrites(), _logged_speedups(runs)
    for dispatch, rewrite in rewrites.items():
        single = found.get(dispatch, PreviousWinner(dispatch.conditions.iree_version))
        speedup = rewrite.speedup if rewrite.score else logged.get(dispatch.id, single.speedup)
        found[dispatch] = replace(single, rewrite=rewrite.label, speedup=speedup)
    # A piece of a rewrite is in no run's log, and has no win of its own.
    logged_ids = {measurement.dispatch_id for run in runs for measurement in run.measurements}
    for piece in (piece for rewrite in rewrites.values() for piece in rewrite.pieces):
        if piece.trial and piece.dispatch.id not in logged_ids:
            version = piece.dispatch.conditions.iree_version
            found.setdefault(piece.dispatch, PreviousWinner(version, piece.trial.knobs))
    return found


def _logged_speedups(runs: Sequence[LoggedRun]) -> dict[int, float]:
    tunings = (run for run in runs if run.command in ("tune", "upgrade"))
    measured = (measurement for run in tunings for measurement in run.measurements)
    return {row.dispatch_id: row.default_us / row.tuned_us for row in measured if row.tuned_us}
