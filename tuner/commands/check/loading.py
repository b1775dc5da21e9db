"""Which of IREE's two flags makes it run a spec, if either does, and what it never runs."""

from dataclasses import replace

from candidates import mlir
from candidates.mlir.sequences import ENTRY_POINT, ENTRY_POINT_MARK
from candidates.spec.library import Library, symbols_of
from candidates.spec.library.symbols import reachable
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.specs.file import Misreading


@mlir.context()
def why_not_loaded(spec: str, toolchain: Toolchain) -> Misreading | None:
    library = Library.parse(spec)
    if not library.entry_points:
        advice = f"Name it @{ENTRY_POINT}, and give it the attribute {ENTRY_POINT_MARK}."
        return Misreading(None, "none of its sequences is an entry point that IREE runs", advice)
    unused = [each for each in library.entry_points if mlir.symbol_name(each) != ENTRY_POINT]
    if toolchain.driver == "cuda" and unused:
        return Misreading(
            mlir.line_of(unused[0]),
            f"for CUDA, IREE runs only @{ENTRY_POINT}, and not @{mlir.symbol_name(unused[0])}",
            "`iree-tune merge SPEC -o SPEC` gives it that entry point.",
        )
    if any(rule.is_rewrite for rule in library.rules) and toolchain.why_no_rewrites:
        raise InputError(f"The spec has rewrites, but {toolchain.why_no_rewrites}.")
    if forwarding := next((each for each in library.rules if len(each.step.results) > 1), None):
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
def unused_symbols(spec: str) -> list[str]:
    """Such as a matcher that its author forgot to list in the entry point."""
    library = Library.parse(spec)
    used = reachable(library.roots)
    own = (each for each in symbols_of(library.operation) if each.name != "builtin.module")
    return [mlir.symbol_name(each) for each in own if each not in used]
