"""Guards the files that the commands write. A file is only ever replaced by one of its kind."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.errors import InputError
from tuner.options import Options
from tuner.specs.file import is_spec
from tuner.system.files import check_writable, is_blank, read_text

JSON_FORMAT = 1
_Role = tuple[str, Path | str | None]
_MAX_BYTES = 256 * 2**20
_STORE_SUFFIXES = "", "-wal", "-shm"  # SQLite keeps the latest commits beside the file


@dataclass(frozen=True)
class OutputKind:
    role: str  # in the command that writes it
    description: str
    recognizes: Callable[[Path], bool]

    def check(self, path: Path) -> None:
        """Refuses, before any work is done, a path that cannot or must not be written."""
        check_writable(path)
        with suppress(InputError):  # what cannot be read as this kind is not of it
            if is_blank(path) or self.recognizes(path):
                return
        raise InputError(
            f"{path} exists and is not {self.description}, so it will not be replaced. "
            "Name another file, or remove that one."
        )


def _starts_with(pattern: str) -> Callable[[Path], bool]:
    return lambda path: bool(re.match(pattern, read_text(path, _MAX_BYTES).lstrip(), re.DOTALL))


def _fields(path: Path) -> dict[str, Any]:
    """Of one of the tuner's own JSON documents. Any other file has none."""
    with suppress(ValueError, RecursionError):
        document = json.loads(read_text(path, _MAX_BYTES))
        if isinstance(document, dict) and {"format", "iree_version"} <= document.keys():
            return document
    return {}


def _is_check_report(path: Path) -> bool:
    fields = _fields(path)
    is_baseline = fields.get("device") and not fields.get("apply_flags")
    return "uncovered" in fields and not is_baseline


SPEC = OutputKind("the spec", "a tuning spec", is_spec)
CANDIDATE = OutputKind(
    "a candidate's spec",
    "one that `candidates` wrote",
    _starts_with(r"module attributes .*// Candidate \d+ of [^\n]*, not measured\n"),
)
RUN_REPORT = OutputKind(
    "the report", "a report of `tune` or `upgrade`", lambda path: "proven" in _fields(path)
)
CHECK_REPORT = OutputKind("the report", "one that `check --report` wrote", _is_check_report)
JUNIT = OutputKind("the JUnit file", "JUnit XML", _starts_with(r"(<\?xml[^>]*>\s*)?<testsuites?\b"))
MARKDOWN = OutputKind(
    "the Markdown file", "a summary of `check`", _starts_with("## iree-tune check: ")
)
PAGE = OutputKind(
    "the page",
    "a dashboard page",
    _starts_with(r"<!doctype html>.{,1000}<title>iree-tune report</title>"),
)
# What these hold is not theirs to judge: a baseline is read and refused with its own reasons, and a
# job's summary is only added to.
BASELINE = OutputKind("the baseline", "a baseline", lambda _: True)
JOB_SUMMARY = OutputKind("the Markdown file", "a job's summary", lambda _: True)


def check_files(written: Mapping[OutputKind, Path | None], read: Sequence[_Role]) -> None:
    """No file may have two roles, or be replaced by one of another kind."""
    roles: dict[str, str] = {}
    for role, path in (*((kind.role, file) for kind, file in written.items()), *read):
        first_role = roles.setdefault(os.path.realpath(path), role) if path else role
        if first_role != role:
            raise InputError(f"{path} is both {first_role} and {role}. Name another file.")
    for kind, file in written.items():
        if file:
            kind.check(file)


def check_run_outputs(options: Options, inputs: Sequence[str] = ()) -> None:
    read, start = files_read(options, inputs), options.start_spec
    if start and os.path.realpath(start) != os.path.realpath(options.output):
        read.append(("the spec to start from", start))
    check_files({SPEC: options.output, RUN_REPORT: options.report}, read)


def files_read(options: Options, inputs: Sequence[str] = ()) -> list[_Role]:
    return [
        *(("the store", os.path.realpath(options.db) + suffix) for suffix in _STORE_SUFFIXES),
        ("the flags file", options.flags_file),
        *(("an input", text) for text in inputs),
        *(("a file of parameters", text.rpartition("=")[2]) for text in options.parameters),
    ]
