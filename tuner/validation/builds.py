"""Compiles the user's inputs whole, with any choice of a run's entries."""

import functools
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from candidates.rewrites.preprocessing import has_rewrites
from tuner.compiler.applied_configs import Build, build_with_spec
from tuner.compiler.harness import STAGE
from tuner.failures import Failure
from tuner.measure.builder import Builder
from tuner.program.source import Source
from tuner.results.entry import Choice, spec_of

Suspect = TypeVar("Suspect")
Kept = tuple[Choice, ...]


class Builds:
    """Each is compiled once. The sources `to_run` get binaries that load quickly on a GPU."""

    def __init__(
        self, builder: Builder, choices: Sequence[Choice], to_run: Collection[Source] = ()
    ) -> None:
        self.builder, self._to_run = builder, to_run
        self.start = functools.cache(self._start)
        self.spec = functools.cache(lambda kept: spec_of(kept, builder.start_spec, among=choices))

    def _start(self, source: Source, kept: Kept) -> Future[Build | Failure]:
        """With none kept, it is the baseline."""
        builder, spec = self.builder, self.spec(kept)
        ptx_cache = builder.kernels.ptx_cache if source in self._to_run else None
        kernels = replace(builder.kernels, timeout_s=None, ptx_cache=ptx_cache)
        # Only a rewrite is read before that stage.
        lowering = builder.lowered(source) if source.is_model and not has_rewrites(spec) else None

        def build() -> Build | Failure:
            if lowering and isinstance(lowered := lowering.result(), Path):
                # What the spec changes has passed the verifier already, one executable at a time.
                unverified = replace(kernels, verify_ir=False)
                built = build_with_spec(unverified, lowered, spec, f"--compile-from={STAGE}")
                if isinstance(built, Build):
                    return built
            # Only the compile that the user will run may blame an entry, or the model.
            return build_with_spec(kernels, source.program, spec)

        return builder.pool.submit(build)


def first_culprit(
    suspects: Sequence[Suspect], is_bad: Callable[[tuple[Suspect, ...]], bool]
) -> Suspect:
    """All of them together are bad, and none is not. It halves their number until one is left."""
    good, bad = 0, len(suspects)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if is_bad(tuple(suspects[:middle])) else (middle, bad)
    return suspects[good]
