"""Takes up a rewrite that an earlier run confirmed, for a group that this run has not raced."""

from collections.abc import Mapping, Sequence

from candidates.errors import UntunableError
from candidates.spec.writer import render_spec
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.program.dispatch import Dispatch, Found, by_matcher
from tuner.results.entry import Entry, Launched, RewriteEntry
from tuner.rewrites.proposals import Proposer
from tuner.rewrites.sequence import launched
from tuner.rewrites.wiring import fitting_chains
from tuner.store import StoredRewrite
from tuner.store.restore import WITHOUT_DIGESTS, restore_rewrites


def recall_rewrite(
    stored: Mapping[Dispatch, StoredRewrite], proposer: Proposer, builder: KernelBuilder
) -> RewriteEntry:
    """Raises `UntunableError` unless it gives these inputs the very kernels that were verified."""
    group, allowed = list(stored), proposer.plan.allowed
    scores = {whole: each.score for whole, each in stored.items() if each.score}
    if len(scores) < len(group):
        raise UntunableError(WITHOUT_DIGESTS)
    if len({each.label for each in stored.values()}) > 1:
        raise UntunableError("no stored rewrite was confirmed on all that its matcher reaches")
    rewrites = (one for each in stored.values() for one in restore_rewrites(each, allowed))
    proposal = proposer.proposal(group, tuple(dict.fromkeys(rewrites)))
    entries = _entries(proposal.pieces, list(stored.values()))
    spec = render_spec([each.for_spec() for each in entries])
    launches = {
        whole: _verified(builder, whole, proposal.pieces, spec, score.digest)
        for whole, score in scores.items()
    }
    return RewriteEntry(proposal.rewrites, entries, launches, scores)


def _entries(pieces: Sequence[Found], stored: Sequence[StoredRewrite]) -> tuple[Entry, ...]:
    wins = {
        piece.dispatch.conditions.ir: (piece.trial, piece.score)
        for each in stored
        for piece in each.pieces
        if piece.trial and piece.score
    }
    tuned = [each for each in pieces if isinstance(each, Dispatch) and each.ir in wins]
    return tuple(
        Entry(wins[group[0].ir][0], {each: wins[each.ir][1] for each in group})
        for group in by_matcher(tuned, tuned).values()
    )


def _verified(
    builder: KernelBuilder, whole: Dispatch, pieces: Sequence[Found], spec: str, digest: str
) -> Launched:
    for chain in fitting_chains(whole, pieces):
        if isinstance(together := launched(builder, chain), Launched):
            kernel = builder.build(together.harness, spec)
            if isinstance(kernel, Kernel) and kernel.digest == digest:
                return together
    raise UntunableError("its stored rewrite no longer gives the verified kernels")
