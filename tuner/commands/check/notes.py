"""What does not fail a check, but may explain why it failed or why it saw too little."""

from collections.abc import Iterator, Sequence

from candidates.mlir.sequences import APPLIED_MARK
from candidates.spec.library.summary import Summary
from tuner.commands.check.baseline import Baseline
from tuner.commands.check.loading import unused_symbols
from tuner.compiler.iree_compile import iree_version
from tuner.compiler.toolchain import Toolchain
from tuner.specs.header import read_origin
from tuner.workspace.plan import Plan

_MOST_NAMES = 5


def notes_on_spec(spec: str, entries: Sequence[Summary], used: Toolchain) -> Iterator[str]:
    if used.takes_library:
        yield f"It has no marked entry point, so it was applied with {used.apply_flag}."
    if unused := unused_symbols(spec):
        yield f"No entry point uses {_listed(unused)}."
    unguarded = [each.name for each in entries if not each.is_guarded]
    if unguarded and APPLIED_MARK in spec:  # other tuners' specs cannot be written anew
        yield (
            f"On other inputs, {_listed(unguarded)} may take an op with another body or layout, "
            "and give wrong results. `iree-tune export` and `tune` write matchers that do not."
        )
    if not (origin := read_origin(spec)):
        return
    if origin.iree_version not in (None, iree_version()):
        yield f"It was tuned with IREE {origin.iree_version}: see `iree-tune upgrade`."
    if origin.toolchain.target != used.target:
        yield f"It was tuned for {origin.toolchain.target}, not {used.target}."
    if origin.toolchain.user_flags != used.user_flags:
        yield f"It was tuned with other flags: {' '.join(origin.toolchain.user_flags) or 'none'}"


def notes_on_baseline(baseline: Baseline | None, plan: Plan) -> Iterator[str]:
    if not baseline:
        return
    if (version := baseline.conditions.get("iree_version")) not in (None, iree_version()):
        yield f"The baseline was taken with IREE {version}."
    if baseline.conditions.get("flags") not in (None, list(plan.toolchain.user_flags)):
        yield "The baseline was taken with other flags."
    if absent := [each["name"] for each in baseline.absent_from(plan.inventory)]:
        yield f"The baseline also has {_listed(absent)}, which the inputs lack."


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)
