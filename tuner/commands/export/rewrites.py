"""Chooses the stored rewrites that one spec can hold together, beside its plain entries."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from candidates.allowed import Allowed
from candidates.errors import UntunableError
from candidates.problem import Problem
from candidates.rewrites.method import Rewrite
from tuner.compiler.iree_compile import iree_version
from tuner.extraction.stages import Stages
from tuner.program.dispatch import Dispatch
from tuner.results.entry import Entry, RewriteEntry
from tuner.results.trial import Score
from tuner.store import Piece, StoredDispatch, StoredRewrite
from tuner.store.restore import WITHOUT_DIGESTS, restore_dispatches, restore_rewrites

TOGETHER = "tune the two in one command"

Reasons = dict[StoredDispatch, str]


@dataclass(frozen=True)
class _Restored:
    whole: Dispatch
    score: Score
    rewrites: tuple[Rewrite, ...]
    pieces: Mapping[Dispatch, Piece]  # those that an entry could reach

    @property
    def configs(self) -> dict[Problem, str | None]:
        pairs = self.pieces.items()
        return {own.problem: piece.trial.config if piece.trial else None for own, piece in pairs}


def choose_rewrites(
    stored: Mapping[StoredDispatch, StoredRewrite],
    taken: Collection[Problem],
    allowed: Allowed,
    stages: Stages,
) -> tuple[dict[StoredDispatch, RewriteEntry], Reasons]:
    """Where two cannot share a spec, the first stays. `taken` have plain entries."""
    pieces = [piece.dispatch for rewrite in stored.values() for piece in rewrite.pieces]
    dispatches = restore_dispatches([*stored, *pieces], stages)
    kept: dict[StoredDispatch, _Restored] = {}
    reasons: Reasons = {}
    for whole, rewrite in stored.items():
        try:
            restored = _restore(whole, rewrite, dispatches, allowed)
            _require_room(restored, list(kept.values()), taken)
            kept[whole] = restored
        except UntunableError as reason:
            reasons[whole] = str(reason)
    entries = _entries(list(kept.values()))
    return {whole: _rewrite_entry(restored, entries) for whole, restored in kept.items()}, reasons


def _restore(
    whole: StoredDispatch,
    stored: StoredRewrite,
    dispatches: Mapping[StoredDispatch, Dispatch | str],
    allowed: Allowed,
) -> _Restored:
    if (version := whole.conditions.iree_version) != iree_version():
        raise UntunableError(  # which may cut it into other pieces
            f"it was measured under IREE {version}, and {iree_version()} is installed; "
            "run `iree-tune upgrade`"
        )
    if not stored.score:
        raise UntunableError(WITHOUT_DIGESTS)
    if isinstance(own := dispatches[whole], str):
        raise UntunableError(own)
    pieces = {}
    for piece in stored.pieces:
        if isinstance(found := dispatches[piece.dispatch], Dispatch):
            pieces[found] = piece
        elif piece.trial:
            raise UntunableError(found)
    return _Restored(own, stored.score, restore_rewrites(stored, allowed), pieces)


def _require_room(new: _Restored, kept: Sequence[_Restored], taken: Collection[Problem]) -> None:
    if any(problem in taken for problem in new.configs):
        raise UntunableError(f"another dispatch's entry would reach one of its pieces; {TOGETHER}")
    for other in kept:
        theirs = {rewrite.product.function: rewrite for rewrite in other.rewrites}
        clashes = [
            theirs.get(rewrite.product.function, rewrite) != rewrite for rewrite in new.rewrites
        ]
        clashes += (other.configs.get(key, config) != config for key, config in new.configs.items())
        if any(clashes):
            raise UntunableError(f"the rewrite of {other.whole.name} takes its matcher; {TOGETHER}")


def _entries(kept: Sequence[_Restored]) -> dict[Problem, Entry]:
    """Several rewrites may have a piece in common."""
    entries: dict[Problem, Entry] = {}
    for dispatch, piece in (pair for restored in kept for pair in restored.pieces.items()):
        if piece.trial and piece.score:
            known = entries.get(dispatch.problem, Entry(piece.trial, {}))
            scores = {**known.scores, dispatch: piece.score}
            entries[dispatch.problem] = Entry(known.trial, scores)
    return entries


def _rewrite_entry(restored: _Restored, entries: Mapping[Problem, Entry]) -> RewriteEntry:
    own = tuple(entries[problem] for problem in restored.configs if problem in entries)
    return RewriteEntry(restored.rewrites, own, {}, {restored.whole: restored.score})
