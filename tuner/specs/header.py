"""The comment at the top of the tuner's own specs, which says what they were tuned for."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner import __version__
from tuner.compiler.iree_compile import iree_version
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError

_THIS_FILE = "THIS_FILE"
_HEADER = re.compile(
    r"^// Tuning spec for (?P<target>\w+), written by iree-tune .*\n"
    r"(?:// Measured on (?P<device>.*) with IREE (?P<version>\S+)\.\n)?"
    r"// Apply with: (?P<flags>.*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Origin:
    toolchain: Toolchain
    # Neither is known of a spec that was merged from different ones.
    device: str | None = None
    iree_version: str | None = None

    def header(self, has_rewrites: bool) -> str:
        toolchain = self.toolchain
        flags = toolchain.flags_with_spec(Path(_THIS_FILE), has_rewrites)
        lines = [f"Tuning spec for {toolchain.target}, written by iree-tune {__version__}."]
        if self.device:
            lines.append(f"Measured on {self.device} with IREE {self.iree_version}.")
        return "\n".join([*lines, f"Apply with: {shlex.join(flags)}"])


def spec_header(toolchain: Toolchain, device: str, has_rewrites: bool = False) -> str:
    return Origin(toolchain, device, iree_version()).header(has_rewrites)


def read_origin(spec: str) -> Origin | None:
    """None for another tuner's spec, or for a header that has been edited beyond reading."""
    lines = spec.replace("\N{NO-BREAK SPACE}", " ").split("\n")
    if found := _HEADER.search("\n".join(map(str.strip, lines))):
        with suppress(ValueError, InputError):
            flags = [flag for flag in shlex.split(found["flags"]) if _THIS_FILE not in flag]
            toolchain = Toolchain.create(found["target"], flags)
            return Origin(toolchain, found["device"], found["version"])
    return None


def common_origin(specs: Mapping[Path, str]) -> tuple[Origin | None, list[str]]:
    """For a spec that holds all of these, and a sentence for each way in which they differ."""
    known = {path: origin for path, text in specs.items() if (origin := read_origin(text))}
    if not known:
        return None, []
    (first, common), *others = known.items()
    notes = []
    for path, origin in others:
        if origin.toolchain.target != common.toolchain.target:
            raise InputError(
                f"{first} is for {common.toolchain.target}, and {path} for "
                f"{origin.toolchain.target}. A spec holds for one target, so keep them apart."
            )
        if origin != known[first]:
            notes.append(f"{first} and {path} differ in their flags, device or IREE version.")
    return Origin(common.toolchain) if notes else common, notes
