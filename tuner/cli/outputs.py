"""What several commands share: guarding the files that they write, and their messages."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.cli.terminal import print_line
from tuner.commands.output_kinds import RUN_REPORT, SPEC, OutputKind
from tuner.errors import InputError
from tuner.options import Options
from tuner.program.dispatch import Model

_Role = tuple[str, Path | str | None]
_STORE_SUFFIXES = "", "-wal", "-shm"  # SQLite keeps the latest commits beside the file


def check_outputs(options: Options, inputs: Sequence[str] = ()) -> None:
    read, start = files_read(options, inputs), options.start_spec
    if start and os.path.realpath(start) != os.path.realpath(options.output):
        read.append(("the spec to start from", start))
    check_files([(SPEC, options.output), (RUN_REPORT, options.report)], read)


def store_files(db: Path) -> list[_Role]:
    return [("the store", os.path.realpath(db) + suffix) for suffix in _STORE_SUFFIXES]


def files_read(options: Options, inputs: Sequence[str]) -> list[_Role]:
    return [
        *store_files(options.db),
        ("the flags file", options.flags_file),
        *(("an input", text) for text in inputs),
        *(("a file of parameters", text.rpartition("=")[2]) for text in options.parameters),
    ]


def check_files(written: Sequence[tuple[OutputKind, Path | None]], others: Sequence[_Role]) -> None:
    """No file may have two roles, or be replaced by one of another kind."""
    roles: dict[str, str] = {}
    for role, path in (*((kind.role, file) for kind, file in written), *others):
        first_role = roles.setdefault(os.path.realpath(path), role) if path else role
        if first_role != role:
            raise InputError(f"{path} is both {first_role} and {role}. Name another file.")
    for kind, file in written:
        if file:
            kind.check(file)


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


def count_entries(count: int, rewrites: int = 0) -> str:
    more = f" and {rewrites} rewrite{'s' * (rewrites > 1)}" if rewrites else ""
    return f"{count} {'entry' if count == 1 else 'entries'}{more}"


def print_how_to_apply(spec: Path, summary: str, flags: Sequence[str], stderr: bool) -> None:
    print_line(f"\nWrote {spec} with {summary}. To use it, give iree-compile these flags:", stderr)
    print_line(f"  {shlex.join(flags)}", stderr)
