"""Proves a finished spec on the user's own inputs."""

from collections.abc import Sequence
from dataclasses import replace

from tuner.application import applied_configs
from tuner.dispatch import Dispatch
from tuner.entry import Entry
from tuner.failures import Failure
from tuner.harness import build_harness
from tuner.inputs.source import Source
from tuner.kernels import Kernel, KernelBuilder
from tuner.lab import Lab

Faults = dict[Entry, str]


def prove(lab: Lab, spec: str, entries: Sequence[Entry]) -> Faults:
    """The entries that fail, each with the reason."""
    builder, submit = replace(lab.builder, timeout_s=None, ptx_cache=None), lab.compile_pool.submit
    reached = [(entry, dispatch) for entry in entries for dispatch in entry.standings]
    sources = dict.fromkeys(site.source for _, dispatch in reached for site in dispatch.sites)
    checks = [submit(_check_source, builder, spec, entries, source) for source in sources]
    checks += [submit(check_kernel, builder, spec, *each) for each in reached]
    # Where an entry fails both ways, the source's reason says more.
    return dict(fault for check in reversed(checks) for fault in check.result().items())


def _check_source(
    builder: KernelBuilder, spec: str, entries: Sequence[Entry], source: Source
) -> Faults:
    """Each entry must be on every dispatch that it was meant for, and on no other."""
    expected = {
        site.executable: entry
        for entry in entries
        for dispatch in entry.standings
        for site in dispatch.sites
        if site.source == source
    }
    applied = applied_configs(builder, source.program, spec)
    if isinstance(applied, Failure):
        bare = builder.compiler.run(source.program, builder.toolchain.flags, keep_output=False)
        is_to_blame = not isinstance(bare, Failure)
        how = f"with the spec ({applied})" if is_to_blame else f"even without a spec ({applied})"
        return dict.fromkeys(expected.values(), f"{source.name} does not compile {how}")
    missed = {
        entry: f"its entry did not apply to {executable} in {source.name}"
        for executable, entry in expected.items()
        if executable not in applied or applied[executable].config != entry.trial.config
    }
    misaligned = {
        entry: f"its recipe needs tensors aligned to 16 bytes, and in {source.name} one of "
        f"{executable}'s may not be; tune it with --no-recipes"
        for executable, entry in expected.items()
        if executable in applied and not applied[executable].is_aligned and entry.is_recipe
    }
    stray = {
        entry: f"its entry also reaches {executable}, which was not verified"
        for executable, found in applied.items()
        for entry in entries
        if executable not in expected and entry.trial.config == found.config
    }
    return misaligned | missed | stray


def check_kernel(builder: KernelBuilder, spec: str, entry: Entry, dispatch: Dispatch) -> Faults:
    """The whole spec must give a dispatch the very binary that was verified and timed."""
    harness = build_harness(dispatch.ir, builder.toolchain, builder.compiler)
    kernel = harness if isinstance(harness, Failure) else builder.build(harness, spec)
    if isinstance(kernel, Kernel) and kernel.digest == entry.standings[dispatch].digest:
        return {}
    return {entry: f"the spec does not give {dispatch.name} the verified kernel"}
