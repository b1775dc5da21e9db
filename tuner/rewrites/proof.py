"""Proves that a spec's rewrites give the verified pieces, and leave every other dispatch alone."""

from collections.abc import Sequence
from dataclasses import replace

from candidates.errors import UntunableError
from tuner.compiler.kernels import Kernel
from tuner.failures import Failure
from tuner.measure.measurer import Measurer
from tuner.program.source import Source
from tuner.results.entry import Choice, Entry, RewriteEntry
from tuner.rewrites.changes import Change, FrontEnd
from tuner.rewrites.proposals import sources_of
from tuner.validation.builds import Builds, first_culprit
from tuner.validation.proof import Fault, Faults, misapplied


def prove_rewrites(
    measurer: Measurer,
    front_end: FrontEnd,
    builds: Builds,
    kept: tuple[Choice, ...],
    models: Sequence[Source],
) -> Faults:
    """The first rewrite that fails. The plain entries must have been proven without any."""
    entries = tuple(each for each in kept if isinstance(each, Entry))
    rewrites = [each for each in kept if isinstance(each, RewriteEntry)]
    reached = sources_of([dispatch for each in rewrites for dispatch in each.scores])
    sources = list(dict.fromkeys([*reached, *models]))

    def fault(some: Sequence[Choice]) -> str | None:
        choices = (*entries, *some)
        spec, pool = builds.spec(choices), measurer.builder.pool
        for source in sources:  # first, as the checks wait for these in the same pool
            builds.start(source, choices)
        checks = [pool.submit(_source_fault, front_end, builds, choices, e) for e in sources]
        checks += [pool.submit(_kernel_fault, measurer, spec, e) for e in rewrites if e in some]
        return next(filter(None, [each.result() for each in checks]), None)

    if not (rewrites and (reason := fault(rewrites))):
        return {}
    return {first_culprit(rewrites, lambda some: bool(fault(some))): Fault(reason)}


def _source_fault(
    front_end: FrontEnd, builds: Builds, kept: tuple[Choice, ...], source: Source
) -> str | None:
    rewrites = [each for each in kept if isinstance(each, RewriteEntry)]
    try:
        change = front_end.rewritten(source, [one for each in rewrites for one in each.rewrites])
    except UntunableError as error:
        return str(error)
    if unexpected := _unexpected(change, rewrites, source):
        return unexpected
    build = builds.start(source, kept).result()
    if isinstance(build, Failure):
        return f"{source.name} does not compile with it ({build})"
    of_pieces = [entry for each in rewrites for entry in each.entries]
    entries = [*(each for each in kept if isinstance(each, Entry)), *of_pieces]
    by_ir = {dispatch.ir: entry for entry in entries for dispatch in entry.scores}
    expected = {
        executable: by_ir[found.ir]
        for found in change.after
        if found.ir in by_ir
        for executable in found.executables_in(source)
    }
    configs = {entry.trial.config for entry in of_pieces}
    for executable, config in build.applied.items():
        if executable not in expected and config in configs:
            return f"the entry of a piece also reaches {executable}, which was not verified"
    return next((each.reason for each in misapplied(expected, build, source).values()), None)


def _unexpected(change: Change, rewrites: Sequence[RewriteEntry], source: Source) -> str | None:
    here = {
        whole: launched
        for each in rewrites
        for whole, launched in each.launched.items()
        if whole.executables_in(source)
    }
    harm = change.harm([*here], [piece for each in here.values() for piece in each.pieces])
    return harm and f"in {source.name}, {harm}"


def _kernel_fault(measurer: Measurer, spec: str, rewrite: RewriteEntry) -> str | None:
    """The whole spec must give the very binary that was verified and timed."""
    builder = replace(measurer.builder.kernels, timeout_s=None, ptx_cache=None)
    for whole, launched in rewrite.launched.items():
        kernel = builder.build(launched.harness, spec)
        if not (isinstance(kernel, Kernel) and kernel.digest == rewrite.scores[whole].digest):
            return f"the spec does not give {whole.name} the verified kernels"
    return None
