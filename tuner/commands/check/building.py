"""Compiles each input whole, with the very command that the user's build runs."""

from collections.abc import Sequence

from tuner.commands.check.findings import BuildFailure, EntryFinding, EntryStatus
from tuner.compiler.iree_compile import Compiler
from tuner.failures import Failure
from tuner.program.source import Source


def build_failure(
    compiler: Compiler, flags: Sequence[str], spec_flags: Sequence[str], source: Source
) -> BuildFailure | None:
    """An input that compiles only with the spec is sound: an entry may stand in for a default."""
    failure = compiler.run(source.program, spec_flags, keep_output=False)
    if not isinstance(failure, Failure):
        return None
    plain = compiler.run(source.program, flags, keep_output=False)
    return BuildFailure(source.name, str(failure), not isinstance(plain, Failure))


def unexplained(
    failures: Sequence[BuildFailure], entries: Sequence[EntryFinding]
) -> tuple[BuildFailure, ...]:
    """A broken entry has a finding of its own, which says more."""
    is_blamed = any(each.status is EntryStatus.BROKEN for each in entries)
    return tuple(each for each in failures if not (is_blamed and each.compiles_without_spec))
