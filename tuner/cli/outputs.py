"""What the commands that write a spec share: guarding the files, and the closing message."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from tuner.cli.terminal import print_line
from tuner.errors import InputError
from tuner.files import check_writable
from tuner.options import Options


def check_outputs(options: Options, inputs: Sequence[str] = ()) -> None:
    written = [
        ("the spec", options.output),
        ("the report", options.report),
        ("the store", options.db),
    ]
    read = [("the flags file", options.flags_file), *(("an input", text) for text in inputs)]
    roles: dict[str, str] = {}
    for role, path in (*written, *read):
        first_role = roles.setdefault(os.path.realpath(path), role) if path else role
        if first_role != role:
            raise InputError(f"{path} is both {first_role} and {role}. Name another file.")
    for path in filter(None, (options.output, options.report)):
        check_writable(path)


def count_entries(count: int) -> str:
    return f"{count} {'entry' if count == 1 else 'entries'}"


def print_how_to_apply(spec: Path, summary: str, flags: Sequence[str], stderr: bool) -> None:
    print_line(f"\nWrote {spec} with {summary}. To use it, give iree-compile these flags:", stderr)
    print_line(f"  {shlex.join(flags)}", stderr)
