"""What several commands share: guarding the files that they write, and their messages."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tuner.cli.terminal import print_line
from tuner.dispatch import Model
from tuner.errors import InputError
from tuner.files import check_writable
from tuner.options import Options

_Role = tuple[str, Path | str | None]


def check_outputs(options: Options, inputs: Sequence[str] = ()) -> None:
    read, start = files_read(options, inputs), options.start_spec
    if start and os.path.realpath(start) != os.path.realpath(options.output):
        read.append(("the spec to start from", start))
    check_files({"the spec": options.output, "the report": options.report}, read)


def files_read(options: Options, inputs: Sequence[str]) -> list[_Role]:
    return [
        ("the store", options.db),
        ("the flags file", options.flags_file),
        *(("an input", text) for text in inputs),
        *(("a file of parameters", text.rpartition("=")[2]) for text in options.parameters),
    ]


def check_files(written: Mapping[str, Path | None], others: Sequence[_Role]) -> None:
    """No file may have two roles."""
    roles: dict[str, str] = {}
    for role, path in (*written.items(), *others):
        first_role = roles.setdefault(os.path.realpath(path), role) if path else role
        if first_role != role:
            raise InputError(f"{path} is both {first_role} and {role}. Name another file.")
    for path in filter(None, written.values()):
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
