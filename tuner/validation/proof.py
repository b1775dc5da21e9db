"""Proves that a finished spec compiles the user's own inputs, and applies as it was verified."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tuner.compiler.applied_configs import Build
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.failures import Failure
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Dispatch
from tuner.program.source import Source
from tuner.results.entry import Choice, Entry
from tuner.validation.builds import Builds, first_culprit


@dataclass(frozen=True)
class Fault:
    """Why an entry is dropped."""

    reason: str
    is_defect: bool = True  # and not just a win that the model does not bear out


Faults = dict[Choice, Fault]


def prove(measurer: Measurer, builds: Builds, entries: tuple[Entry, ...]) -> Faults:
    """The entries that fail, each with the reason."""
    builder, spec = (
        replace(measurer.builder.kernels, timeout_s=None, ptx_cache=None),
        builds.spec(entries),
    )
    reached = [(entry, dispatch) for entry in entries for dispatch in entry.scores]
    sources = dict.fromkeys(site.source for _, dispatch in reached for site in dispatch.sites)
    for source in sources:
        builds.start(source, entries)
    harnesses = {
        dispatch: measurer.builder.default_of(dispatch).result()[0] for _, dispatch in reached
    }
    kernels = [
        measurer.builder.pool.submit(
            check_kernel, builder, spec, entry, dispatch, harnesses[dispatch]
        )
        for entry, dispatch in reached
    ]
    faults = dict(fault for check in kernels for fault in check.result().items())
    # Where an entry fails both ways, the source's reason says more.
    for source in sources:
        faults |= _check_source(builds, entries, source)
    return faults


def _check_source(builds: Builds, entries: tuple[Entry, ...], source: Source) -> Faults:
    """Each entry must be on every dispatch that it was meant for, and on no other."""
    expected = {
        executable: entry
        for entry in entries
        for dispatch in entry.scores
        for executable in dispatch.executables_in(source)
    }
    build = builds.start(source, entries).result()
    if isinstance(build, Failure):
        return _blame_for_build(builds, entries, list(expected.values()), source, build)
    stray: Faults = {
        entry: Fault(f"its entry also reaches {executable}, which was not verified")
        for executable, config in build.applied.items()
        for entry in entries
        if executable not in expected
        and entry.trial.config == config
        and not _is_in_baseline(builds, source, executable, config)
    }
    return misapplied(expected, build, source) | stray


def misapplied(expected: Mapping[str, Entry], build: Build, source: Source) -> Faults:
    """The entries that are missing from their executables."""
    return {
        entry: Fault(f"its entry did not apply to {executable} in {source.name}")
        for executable, entry in expected.items()
        if build.applied.get(executable) != entry.trial.config
    }


def _is_in_baseline(builds: Builds, source: Source, executable: str, config: str) -> bool:
    """The spec that a run starts from may give another dispatch the very same config."""
    baseline = builds.start(source, ()).result()
    return isinstance(baseline, Build) and baseline.applied.get(executable) == config


def _blame_for_build(
    builds: Builds, entries: Sequence[Entry], own: Sequence[Entry], source: Source, failure: Failure
) -> Faults:
    def fails(kept: tuple[Choice, ...]) -> bool:
        return isinstance(builds.start(source, kept).result(), Failure)

    if fails(()):
        return dict.fromkeys(
            own, Fault(f"{source.name} does not compile even without it ({failure})")
        )
    culprit = first_culprit(entries, fails)
    return {culprit: Fault(f"{source.name} does not compile with it ({failure})")}


def check_kernel(
    builder: KernelBuilder, spec: str, entry: Entry, dispatch: Dispatch, harness: str | Failure
) -> Faults:
    """The whole spec must give a dispatch the very binary that was verified and timed."""
    kernel = harness if isinstance(harness, Failure) else builder.build(harness, spec)
    if isinstance(kernel, Kernel) and kernel.digest == entry.scores[dispatch].digest:
        return {}
    why = f" ({kernel})" if isinstance(kernel, Failure) else ""
    return {entry: Fault(f"the spec does not give {dispatch.name} the verified kernel{why}")}
