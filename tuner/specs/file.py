"""A spec as a file: reading a user's, and saying why one cannot be read."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from iree.compiler import ir

from candidates import mlir
from candidates.spec.library import Library, symbols_of
from candidates.spec.library.merging import why_no_precedence
from candidates.spec.library.symbols import reachable
from tuner.compiler.iree_compile import iree_version
from tuner.errors import InputError
from tuner.specs.header import read_origin
from tuner.specs.migration_hints import migration_hint
from tuner.system.files import open_text, read_head, read_text

_MAX_SPEC_BYTES = 64 * 2**20
_MAX_QUOTE = 200
_COMMENT = re.compile(r"^\s*//.*", re.MULTILINE)
_MLIR_START = re.compile(r'\s*("?(builtin\.)?module\b|"?transform\.|[#!][\w.$-]+\s*=)')
_SEQUENCE = re.compile(r"\btransform\.((with_)?named_)?sequence\b")
_FUNCTIONS = "func.func", "util.func"


@dataclass(frozen=True)
class SpecDiagnostic:
    """Why the installed IREE does not take a file as a spec."""

    line: int | None
    cause: str
    advice: str
    quote: str = ""  # of that line

    def __str__(self) -> str:
        place = f"line {self.line}: " if self.line else ""
        quote = f"\n    {self.quote}\n" if self.quote else " "
        return f"{place}{self.cause}.{quote}{self.advice}"


class UnreadableSpecError(InputError):
    def __init__(self, path: Path, diagnostic: SpecDiagnostic) -> None:
        super().__init__(f"{path} is not a spec that this IREE can read: {diagnostic}")
        self.diagnostic = diagnostic


@mlir.context()
def read_spec(path: Path) -> str:
    """Refuses a broken file here, where it cannot pass for a broken kernel."""
    is_bytecode = read_head(path, len(mlir.BYTECODE_MAGIC), _MAX_SPEC_BYTES) == mlir.BYTECODE_MAGIC
    text = "" if is_bytecode else read_text(path, _MAX_SPEC_BYTES)
    try:
        module = ir.Module.parse(read_head(path, -1, _MAX_SPEC_BYTES) if is_bytecode else text)
    except ir.MLIRError as error:
        raise UnreadableSpecError(path, _misreading(error, text)) from error
    if not (sequences := list(mlir.nested_ops(module.operation, "transform.named_sequence"))):
        raise InputError(f"{path} is not a tuning spec. `iree-tune tune` writes one.")
    for declared in (sequence for sequence in sequences if not sequence.regions[0].blocks):
        if declared in reachable(Library(module).roots):
            cause = f"it uses @{mlir.symbol_name(declared)}, which has no body"
            advice = "Copy its definition into this file."
            raise UnreadableSpecError(path, SpecDiagnostic(mlir.line_of(declared), cause, advice))
    return text or str(module)


@mlir.context()
def is_spec(path: Path) -> bool:
    """Whoever wrote it, and whether or not this IREE can read it."""
    source: str | bytes = (data := read_head(path, -1, _MAX_SPEC_BYTES))
    if data.startswith(mlir.BYTECODE_MAGIC):
        has_sequences = b"named_sequence\0" in data
    else:
        source = _COMMENT.sub("", read_text(path, _MAX_SPEC_BYTES))
        has_sequences = bool(_MLIR_START.match(source) and _SEQUENCE.search(source))
    try:
        return has_sequences and not _holds_a_program(ir.Module.parse(source))
    except ir.MLIRError:
        return True


def _holds_a_program(module: ir.Module) -> bool:
    """A model may carry a transform script. Its entry points are of no use to that."""
    used = reachable(mlir.nested_ops(module.operation, "transform.named_sequence"))
    unused = (op for op in symbols_of(module.operation) if op.name in _FUNCTIONS and op not in used)
    return not all(map(mlir.is_private, unused))


def encoding_fault(path: Path) -> SpecDiagnostic | None:
    """The tuner reads a file with a byte order mark, and `iree-compile` does not."""
    with open_text(path, _MAX_SPEC_BYTES) as file:
        if file.encoding == "utf-8":
            return None
    advice = "Save it as UTF-8 without one, or have `iree-tune merge` write it again."
    return SpecDiagnostic(1, "IREE cannot read UTF-16, or a file with a byte order mark", advice)


@mlir.context()
def read_linkable_spec(path: Path) -> str:
    """One whose entries another spec can take over."""
    text = read_spec(path)
    if reason := why_no_precedence(Library.parse(text)):
        raise InputError(f"Cannot keep the entries of {path}: {reason}")
    return text


@mlir.context()
def count_rules(spec: str) -> int:
    return sum(not rule.is_rewrite for rule in Library.parse(spec).rules)


def spec_digest(text: str | None) -> str:
    return "default" if text is None else hashlib.sha256(text.encode()).hexdigest()


def _misreading(error: ir.MLIRError, text: str) -> SpecDiagnostic:
    first = error.error_diagnostics[0]
    place = re.match(r'loc\("-":(\d+):(\d+)', str(first.location))  # an op may name another file
    line, column = map(int, place.groups()) if place and text else (0, 0)
    source = text.split("\n")[line - 1] if line else ""
    cause = first.message.split("\n")[0].removesuffix(".")
    fix = migration_hint(cause, source[max(column - 1, 0) :], source)
    start = max(0, min(column - _MAX_QUOTE // 2, len(source) - _MAX_QUOTE))
    return SpecDiagnostic(
        line or None,
        cause if len(cause) <= _MAX_QUOTE else f"{cause[:_MAX_QUOTE]}..",
        " ".join(filter(None, [fix, _way_forward(text, is_alternative=bool(fix))])),
        source[start : start + _MAX_QUOTE].strip(),
    )


def _way_forward(text: str, is_alternative: bool) -> str:
    origin = read_origin(text)
    if origin and origin.iree_version not in (None, iree_version()):
        return (
            f"It was written for IREE {origin.iree_version}, and {iree_version()} is installed: "
            "`iree-tune upgrade INPUT -o SPEC` writes it again from the stored winners."
        )
    tune = "tune a new spec with `iree-tune tune INPUT -o SPEC`."
    return f"Or {tune}" if is_alternative else f"Correct it for IREE {iree_version()}, or {tune}"
