"""Lays a spec out as text. MLIR's printer has no comments, so each definition is printed alone."""

import textwrap
from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import transform

from candidates import mlir
from candidates.mlir.sequences import (
    DEFAULT_FORM_MARK,
    ENTRY_POINT,
    ENTRY_POINT_MARK,
    REWRITES_ENTRY_POINT,
    Pair,
    named_sequence,
)

# Recipes name passes and ops of one IREE, so a spec that has any says which.
VERSION_MARK = "iree_tune.iree_version"
SEQUENCES_MARK = "transform.with_named_sequence"

_REWRITES = "// Rewrites. IREE's preprocessing runs what follows, before it forms dispatches.\n"


def section(text: str, comment: str = "") -> str:
    return _comment(comment) + text


def assemble(
    header: str,
    sections: Sequence[str],
    entries: Sequence[Pair],
    appendix: Sequence[str] = (),
    iree_version: str | None = None,
) -> str:
    """The entry point goes between the sections and the appendix."""
    # IREE rejects the first mark on an entry point that matches nothing.
    marks = [DEFAULT_FORM_MARK, SEQUENCES_MARK] if entries else [SEQUENCES_MARK]
    if iree_version:
        marks.append(f"{VERSION_MARK} = {ir.StringAttr.get(iree_version)}")
    body = _body([*sections, _entry_point(ENTRY_POINT, entries), *appendix])
    return f"{_comment(header)}module attributes {{{', '.join(marks)}}} {{\n{body}\n}}\n"


def with_rewrite_entries(spec: str, sections: Sequence[str], entries: Sequence[Pair]) -> str:
    """One file serves both of IREE's flags, as each looks for an entry point of its own."""
    if not entries:
        return spec
    body = _body([*sections, _entry_point(REWRITES_ENTRY_POINT, entries)])
    return f"{spec.rstrip().removesuffix('}')}\n  {_REWRITES}{body}\n}}\n"


def _body(sections: Sequence[str]) -> str:
    return textwrap.indent("\n\n".join(sections), "  ")


def _comment(text: str) -> str:
    # A NUL or another control character in a user's file name must not end the comment.
    lines = ("".join(c if c.isprintable() else "?" for c in line) for line in text.split("\n"))
    return "".join(f"// {line}\n" for line in lines) if text else ""


def _entry_point(name: str, entries: Sequence[Pair]) -> str:
    def try_entries(root: ir.Value) -> list[ir.Value]:
        if entries:
            matchers, actions = (
                ir.ArrayAttr.get(list(map(ir.FlatSymbolRefAttr.get, column)))
                for column in zip(*entries, strict=True)
            )
            root = transform.ForeachMatchOp(root.type, [], root, [], matchers, actions).updated
        return [root] if name == ENTRY_POINT else []

    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        # MLIR warns of a sequence that says it consumes its input, and does not.
        sequence = named_sequence(name, try_entries, consumes=bool(entries))
    if name == ENTRY_POINT:
        sequence.attributes[ENTRY_POINT_MARK] = ir.UnitAttr.get()
    return mlir.printed(sequence)
