"""Follows and renames the symbols that a definition refers to.

The bindings cannot walk into those of IREE's attributes that hold a symbol, as a recipe's config
does, so this works on the tokens of what MLIR prints.
"""

import hashlib
import re
from collections.abc import Callable, Iterable

from iree.compiler import ir

from candidates import mlir
from candidates.mlir.opaque import STRING
from candidates.spec.library import find_symbol

_NAME = rf"@(?:{STRING}|[\w$.]+)"
# A string is a token too, so that an @ within it is passed over.
_TOKEN = re.compile(rf"{STRING}|{_NAME}(?:::{_NAME})*")


def renamed(text: str, user: ir.Operation, new_name: Callable[[ir.Operation], str]) -> str:
    """`text` is an op's or that of its attribute. Each of the spec's symbols gets a new name."""
    module = mlir.enclosing(user, "builtin.module")

    def replace(token: re.Match[str]) -> str:
        found, path = module, ir.Attribute.parse(token[0]).value
        names = [path] if isinstance(path, str) else list(path)
        while names and found and found.name == "builtin.module":
            found = find_symbol(found, names.pop(0))
        return str(ir.SymbolRefAttr.get([new_name(found), *names])) if found else token[0]

    return _TOKEN.sub(lambda token: replace(token) if token[0][0] == "@" else token[0], text)


def reachable(roots: Iterable[ir.Operation]) -> set[ir.Operation]:
    """These symbols, and all that they refer to at any remove."""
    found: set[ir.Operation] = set()

    def visit(symbol: ir.Operation) -> str:
        if symbol not in found:
            found.add(symbol)
            renamed(mlir.printed(symbol), symbol, visit)
        return mlir.symbol_name(symbol)

    for root in roots:
        visit(root)
    return found


class Digests:
    """Two symbols get one digest if only their names differ, and those of what they refer to."""

    def __init__(self) -> None:
        self._known: dict[ir.Operation, str] = {}

    def of(self, symbol: ir.Operation) -> str:
        if symbol not in self._known:
            self._known[symbol] = "itself"
            text = renamed(mlir.printed(symbol), symbol, self.of)
            self._known[symbol] = hashlib.sha256(text.encode()).hexdigest()
        return self._known[symbol]
