"""The kinds of file that the commands write. A file is only ever replaced by one of its kind."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.errors import InputError
from tuner.specs.file import is_spec
from tuner.system.files import check_writable, is_blank, read_text

_MAX_BYTES = 256 * 2**20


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
            f"{path} exists and is not {self.description}, so {self.role} will not replace it. "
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
    "a page of `report`",
    _starts_with(r"<!doctype html>.{,1000}<title>iree-tune report</title>"),
)
# What these hold is not theirs to judge: a baseline is read and refused with its own reasons, and a
# job's summary is only added to.
BASELINE = OutputKind("the baseline", "a baseline", lambda _: True)
JOB_SUMMARY = OutputKind("the Markdown file", "a job's summary", lambda _: True)
