"""What a spec's text tells: whether and how IREE runs it, and what may explain a failed check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from candidates import mlir
from candidates.mlir.sequences import APPLIED_MARK, ENTRY_POINT, ENTRY_POINT_MARK
from candidates.spec.library import Library, symbols_of
from candidates.spec.library.summary import Summary
from candidates.spec.library.symbols import reachable
from tuner.commands.check.baseline import Baseline
from tuner.compiler.iree_compile import iree_version
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.specs.file import SpecDiagnostic
from tuner.specs.header import read_origin
from tuner.workspace.plan import Plan

_MOST_NAMES = 5


@mlir.context()
def why_not_loaded(spec: str, toolchain: Toolchain) -> SpecDiagnostic | None:
    library = Library.parse(spec)
    if not library.entry_points:
        advice = f"Name it @{ENTRY_POINT}, and give it the attribute {ENTRY_POINT_MARK}."
        cause = "none of its sequences is an entry point that IREE runs"
        return SpecDiagnostic(None, cause, advice)
    unused = [point for point in library.entry_points if mlir.symbol_name(point) != ENTRY_POINT]
    if toolchain.driver == "cuda" and unused:
        return SpecDiagnostic(
            mlir.line_of(unused[0]),
            f"for CUDA, IREE runs only @{ENTRY_POINT}, and not @{mlir.symbol_name(unused[0])}",
            "`iree-tune merge SPEC -o SPEC` gives it that entry point.",
        )
    if any(rule.is_rewrite for rule in library.rules) and toolchain.why_no_rewrites:
        raise InputError(f"The spec has rewrites, but {toolchain.why_no_rewrites}.")
    if forwarding := next((rule for rule in library.rules if len(rule.step.results) > 1), None):
        raise InputError(
            f"Cannot count the entries at line {mlir.line_of(forwarding.step)} of the spec, "
            "because their actions return results."
        )
    return None


@mlir.context()
def applied_as(spec: str, toolchain: Toolchain) -> Toolchain:
    library = Library.parse(spec)
    is_unmarked = not library.marked_entry_points and toolchain.driver != "cuda"
    return replace(toolchain, takes_library=is_unmarked)


@mlir.context()
def _unused_symbols(spec: str) -> list[str]:
    """Such as a matcher that its author forgot to list in the entry point."""
    library = Library.parse(spec)
    used = reachable(library.roots)
    own = (symbol for symbol in symbols_of(library.operation) if symbol.name != "builtin.module")
    return [mlir.symbol_name(symbol) for symbol in own if symbol not in used]


def notes_on_spec(spec: str, entries: Sequence[Summary], used: Toolchain) -> Iterator[str]:
    if used.takes_library:
        yield f"It has no marked entry point, so it was applied with {used.apply_flag}."
    if unused := _unused_symbols(spec):
        yield f"No entry point uses {_listed(unused)}."
    unguarded = [entry.name for entry in entries if not entry.is_guarded]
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
    if absent := [row["name"] for row in baseline.absent_from(plan.inventory)]:
        yield f"The baseline also has {_listed(absent)}, which the inputs lack."


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
