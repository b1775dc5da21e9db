"""Writes a spec, and keeps a copy of the one that it replaces if entries would be lost."""

import itertools
import os
import shutil
from dataclasses import replace
from pathlib import Path

from candidates.spec.library.meaning import EntryChange, entry_changes
from candidates.spec.library.summary import summarize
from tuner.errors import InputError
from tuner.results.entry import stated_speedups
from tuner.results.timings import default_tolerance
from tuner.specs.file import read_linkable_spec
from tuner.specs.header import read_origin
from tuner.system.files import is_blank, write_atomically


def write_spec(path: Path, spec: str) -> str | None:
    """Returns what to tell the user, if it kept a copy."""
    loss = None if is_blank(path) else _loss(path, spec)
    message = loss and f"{loss} The old one is kept as {_copy(path)}."
    write_atomically(path, spec)
    return message


def _loss(path: Path, new: str) -> str | None:
    try:
        old = read_linkable_spec(path)
    except InputError:
        return "The old spec's entries cannot be compared with the new one's."
    found = entry_changes(old, new)
    dropped = [name for name, change in found if change is EntryChange.DROPPED]
    superseded = _superseded(old, new)
    replaced = [
        name for name, change in found if change is EntryChange.REPLACED and name not in superseded
    ]
    losses = [f"nothing in place of {', '.join(dropped)}"] if dropped else []
    if replaced:
        losses.append(f"another config in place of {', '.join(replaced)}")
    return f"The new spec has {', and '.join(losses)}." if losses else None


def _superseded(old: str, new: str) -> set[str]:
    """The old entries whose dispatches were tuned again in one environment, and gain no less."""
    before, after = read_origin(old), read_origin(new)
    if not (before and after and before == replace(after, iree_version=before.iree_version)):
        return set()
    now = stated_speedups("\n".join(entry.comment for entry in summarize(new)))
    share = 1 - default_tolerance(after.toolchain.target)
    return {
        entry.name
        for entry in summarize(old)
        if all(
            now.get(name, 0) >= share * was for name, was in stated_speedups(entry.comment).items()
        )
    }


def _copy(path: Path) -> Path:
    """An earlier copy of the same bytes serves again."""
    content = path.read_bytes()
    numbered = (path.with_name(f"{path.name}.old{n or ''}") for n in itertools.count())
    while os.path.lexists(copy := next(numbered)):
        if copy.is_file() and copy.read_bytes() == content:
            return copy
    write_atomically(copy, content)
    shutil.copymode(path, copy)
    return copy
