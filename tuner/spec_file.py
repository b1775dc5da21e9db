"""A spec as a file: the header that the tuner gives its own, and reading a user's."""

import hashlib
import shlex
from pathlib import Path

from iree.compiler import ir

from candidates import mlir
from candidates.inherited import rules_of
from tuner import __version__
from tuner.compiler import iree_version
from tuner.errors import InputError
from tuner.files import read_text
from tuner.toolchain import Toolchain

_MAX_SPEC_BYTES = 64 * 2**20


def spec_header(toolchain: Toolchain, device: str, has_rewrites: bool = False) -> str:
    flags = [*toolchain.flags, *toolchain.spec_flags("THIS_FILE", has_rewrites)]
    return (
        f"Tuning spec for {toolchain.target}, written by iree-tune {__version__}.\n"
        f"Measured on {device} with IREE {iree_version()}.\n"
        f"Apply with: {shlex.join(flags)}"
    )


@mlir.context()
def read_spec(path: Path) -> str:
    """Refuses a broken file here, where it cannot pass for a broken kernel."""
    text = read_text(path, _MAX_SPEC_BYTES)
    try:
        module = ir.Module.parse(text)
    except ir.MLIRError as error:
        cause = error.error_diagnostics[0].message
        raise InputError(f"{path} is not a spec that this IREE can read: {cause}.") from error
    if not any(mlir.nested_ops(module.operation, "transform.named_sequence")):
        raise InputError(f"{path} is not a tuning spec. `iree-tune tune` writes one.")
    return text


@mlir.context()
def read_start_spec(path: Path) -> str:
    text = read_spec(path)
    module = ir.Module.parse(text)
    if rules_of(module.operation) is None:
        raise InputError(
            f"Cannot keep the entries of {path}: it must have a sequence @__kernel_config "
            "that holds one transform.foreach_match, as IREE's own specs do."
        )
    return text


@mlir.context()
def count_rules(spec: str) -> int:
    module = ir.Module.parse(spec)
    return len(rules_of(module.operation) or ())


def spec_digest(text: str | None) -> str:
    return "default" if text is None else hashlib.sha256(text.encode()).hexdigest()
