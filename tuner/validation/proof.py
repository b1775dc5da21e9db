"""Proves that a finished spec compiles the user's own inputs, and applies as it was verified.

A plain entry is a rewrite of one piece. Each entry must reach its own executables and no others.
"""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from tuner.compiler.applied_configs import Build
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.failures import Failure
from tuner.program.dispatch import Dispatch, Found, sources_of
from tuner.program.source import Source
from tuner.results.entry import Choice, Entry, RewriteEntry, entries_of
from tuner.validation.builds import Builds, Kept, first_culprit
from tuner.workspace.front_end import FrontEnd


@dataclass(frozen=True)
class Fault:
    """Why an entry is dropped."""

    reason: str
    is_defect: bool = True  # and not just a win that the model does not bear out


Faults = dict[Choice, Fault]


def check_kernels(
    builder: KernelBuilder,
    pool: Executor,
    spec: str,
    choices: Sequence[Choice],
    harnesses: Mapping[Dispatch, str | Failure],
) -> Faults:
    """The whole spec must give each dispatch the very binary that was verified and timed."""

    def check(choice: Choice, dispatch: Dispatch) -> Faults:
        harness = harnesses[dispatch]
        built = harness if isinstance(harness, Failure) else builder.build(harness, spec)
        if isinstance(built, Kernel) and built.digest == choice.scores[dispatch].digest:
            return {}
        what = "kernel" if isinstance(choice, Entry) else "kernels"
        why = f" ({built})" if isinstance(built, Failure) else ""
        return {choice: Fault(f"the spec does not give {dispatch.name} the verified {what}{why}")}

    checks = [pool.submit(check, choice, whole) for choice in choices for whole in choice.scores]
    return dict(fault for check in checks for fault in check.result().items())


class Proof:
    def __init__(self, builds: Builds, front_end: FrontEnd, models: Sequence[Source] = ()) -> None:
        """A rewrite could change any of the `models`, even one that it is not meant for."""
        self._builds, self._front_end, self._models = builds, front_end, models
        pool = builds.builder.pool
        self._rewritten = functools.cache(lambda *key: pool.submit(self._formed, *key))

    def faults(self, kept: Kept) -> Faults:
        """The plain entries come first, as they must hold without the rewrites too."""
        plain = tuple(choice for choice in kept if isinstance(choice, Entry))
        rewrites = _rewrites_among(kept)
        if (faults := self._check((), plain)) or not rewrites:
            return faults
        # Where two rewrites clash, both fail, and dropping the later one is enough.
        faults = self._check(plain, rewrites, self._models)
        return next(({last: faults[last]} for last in reversed(rewrites) if last in faults), {})

    def _check(self, proven: Kept, suspects: Kept, models: Sequence[Source] = ()) -> Faults:
        builder, kept = self._builds.builder, proven + suspects
        reached = [dispatch for choice in suspects for dispatch in choice.scores]
        sources = dict.fromkeys([*sources_of(reached), *models])
        for source in sources:  # the longest compiles go first
            self._builds.start(source, kept)
            if rewrites := _rewrites_among(suspects):
                self._rewritten(source, rewrites)
        harnesses = {
            dispatch: builder.default_of(dispatch).result()[0]
            if isinstance(choice, Entry)
            else choice.launched[dispatch].harness
            for choice in suspects
            for dispatch in choice.scores
        }
        kernels = replace(builder.kernels, timeout_s=None, ptx_cache=None)
        faults = check_kernels(kernels, builder.pool, self._builds.spec(kept), suspects, harnesses)
        for source in sources:  # where an entry fails both ways, the source's reason says more
            faults |= self._blame(source, proven, suspects)
        return faults

    def _blame(self, source: Source, proven: Kept, suspects: Kept) -> Faults:
        def is_bad(some: Kept) -> bool:
            return isinstance(self._check_source(source, proven, some), Fault)

        found = self._check_source(source, proven, suspects)
        return {first_culprit(suspects, is_bad): found} if isinstance(found, Fault) else found

    def _check_source(self, source: Source, proven: Kept, suspects: Kept) -> Faults | Fault:
        """A lone fault is one that any of the suspects may have caused."""
        kept, rewrites = proven + suspects, _rewrites_among(suspects)
        entry_of = {piece.ir: entry for entry in entries_of(kept) for piece in entry.scores}
        formed: Sequence[Found] = [whole for choice in kept for whole in choice.scores]
        if rewrites:
            try:
                formed = self._rewritten(source, rewrites).result()
            except UntunableError as error:
                return Fault(str(error))

        def baseline() -> Build | Failure | None:
            """It says nothing of rewrites, under which the executables have other names."""
            return None if rewrites else self._builds.start(source, ()).result()

        build = self._builds.start(source, kept).result()
        if isinstance(build, Failure):
            if not isinstance(baseline(), Failure):
                return Fault(f"{source.name} does not compile with it ({build})")
            fault = Fault(f"{source.name} does not compile even without it ({build})")
            return {choice: fault for choice in suspects if choice.reaches(source)}
        expected = {
            executable: entry_of[dispatch.ir]
            for dispatch in formed
            if dispatch.ir in entry_of
            for executable in dispatch.executables_in(source)
        }
        faults: Faults = {
            entry: Fault(f"its entry did not apply to {executable} in {source.name}")
            for executable, entry in expected.items()
            if build.applied.get(executable) != entry.trial.config
        }
        if displaced := [fault for entry, fault in faults.items() if entry in proven]:
            return displaced[0]
        whose = "the entry of a piece" if rewrites else "its entry"
        faults |= {
            entry: Fault(f"{whose} also reaches {executable}, which was not verified")
            for executable, config in build.applied.items()
            for entry in entries_of(suspects)
            if executable not in expected
            and entry.trial.config == config
            # The spec that a run starts from may give another dispatch the very same config.
            and not (isinstance(old := baseline(), Build) and old.applied.get(executable) == config)
        }
        return faults_of(suspects, faults)

    def _formed(self, source: Source, choices: Sequence[RewriteEntry]) -> Sequence[Found]:
        """Its dispatches with the rewrites, or `UntunableError` if those change any other."""
        rewrites = [rewrite for choice in choices for rewrite in choice.rewrites]
        pieces = {
            whole: launched.pieces
            for choice in choices
            for whole, launched in choice.launched.items()
            if whole.executables_in(source)
        }
        change = self._front_end.rewritten(source, rewrites)
        if harm := change.harm(pieces):
            raise UntunableError(harm)
        return change.after


def faults_of(choices: Sequence[Choice], faults: Faults) -> Faults:
    """A rewrite fails with any of its pieces."""
    return {
        choice: faults[entry] for choice in choices for entry in choice.entries if entry in faults
    }


def _rewrites_among(choices: Kept) -> tuple[RewriteEntry, ...]:
    return tuple(choice for choice in choices if isinstance(choice, RewriteEntry))
