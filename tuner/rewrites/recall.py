"""Takes up a rewrite that an earlier run confirmed, for a task that this run has not raced."""

from collections.abc import Iterable, Mapping, Sequence

from candidates.errors import UntunableError
from tuner.compiler.kernels import KernelBuilder
from tuner.failures import Failure
from tuner.program.dispatch import Dispatch, Found, by_matcher
from tuner.results.entry import Entry, Launched, RewriteEntry, spec_of
from tuner.rewrites.proposals import Proposer
from tuner.rewrites.sequence import build_chains
from tuner.store import StoredRewrite
from tuner.store.restore import WITHOUT_DIGESTS, restore_rewrites


def recall_rewrite(
    stored: Mapping[Dispatch, StoredRewrite], proposer: Proposer, builder: KernelBuilder
) -> RewriteEntry:
    """Raises `UntunableError` unless it gives these inputs the very kernels that were verified."""
    rows, allowed = stored.values(), proposer.plan.allowed
    scores = {whole: row.score for whole, row in stored.items() if row.score}
    if len(scores) < len(stored):
        raise UntunableError(WITHOUT_DIGESTS)
    if len({row.label for row in rows}) > 1:
        raise UntunableError("no stored rewrite was confirmed on all that its matcher reaches")
    rewrites = dict.fromkeys(rewrite for row in rows for rewrite in restore_rewrites(row, allowed))
    proposal = proposer.proposal(list(stored), tuple(rewrites))
    entries = _entries(proposal.pieces, rows)
    spec = spec_of(entries)

    def launched(whole: Dispatch) -> Launched:
        for built in build_chains(builder, whole, proposal.pieces, spec):
            if not isinstance(built, Failure) and built[1].digest == scores[whole].digest:
                return built[0]
        raise UntunableError("its stored rewrite no longer gives the verified kernels")

    launches = {whole: launched(whole) for whole in stored}
    return RewriteEntry(proposal.rewrites, entries, launches, scores)


def _entries(pieces: Sequence[Found], stored: Iterable[StoredRewrite]) -> tuple[Entry, ...]:
    wins = {
        piece.dispatch.conditions.ir: (piece.trial, piece.score)
        for row in stored
        for piece in row.pieces
        if piece.trial and piece.score
    }
    tuned = [piece for piece in pieces if isinstance(piece, Dispatch) and piece.ir in wins]
    return tuple(
        Entry(wins[alike[0].ir][0], {piece: wins[piece.ir][1] for piece in alike})
        for alike in by_matcher(tuned, tuned).values()
    )
