"""What several commands share: guarding the files that they write, and their messages."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.cli.terminal import print_line
from tuner.dispatch import Model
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
    read += [("a file of parameters", text.rpartition("=")[2]) for text in options.parameters]
    if options.start_spec and os.path.realpath(options.start_spec) != os.path.realpath(
        options.output
    ):
        read.append(("the spec to start from", options.start_spec))
    roles: dict[str, str] = {}
    for role, path in (*written, *read):
        first_role = roles.setdefault(os.path.realpath(path), role) if path else role
        if first_role != role:
            raise InputError(f"{path} is both {first_role} and {role}. Name another file.")
    for path in filter(None, (options.output, options.report)):
        check_writable(path)


def describe_models(models: Sequence[Model]) -> Iterator[str]:
    """What the user should know of how their inputs were read."""
    for model in models:
        if model.source.note:
            yield model.source.note
        for each in model.invocations:
            if each.dims:
                yield f"{model.source.name}: sizes for {each.label}"
    if any(each.uses_default_sizes for each in models):
        yield "These are default sizes. Name those that matter to you with --dim."


def count_entries(count: int) -> str:
    return f"{count} {'entry' if count == 1 else 'entries'}"


def print_how_to_apply(spec: Path, summary: str, flags: Sequence[str], stderr: bool) -> None:
    print_line(f"\nWrote {spec} with {summary}. To use it, give iree-compile these flags:", stderr)
    print_line(f"  {shlex.join(flags)}", stderr)
