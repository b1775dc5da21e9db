"""Writes a spec, and keeps a copy of the one that it replaces if entries would be lost."""

import itertools
import os
import shutil
from pathlib import Path

from candidates.library.succession import Fate, fates
from tuner.errors import InputError
from tuner.files import is_blank, write_atomically
from tuner.spec_file import read_linkable_spec
from tuner.spec_header import read_origin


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
    found = fates(old, new)
    dropped = [name for name, fate in found if fate is Fate.DROPPED]
    replaced = [name for name, fate in found if fate is Fate.REPLACED]
    losses = [f"nothing in place of {', '.join(dropped)}"] * bool(dropped)
    if replaced and not _is_retuned(old, new):
        losses.append(f"another config in place of {', '.join(replaced)}")
    return f"The new spec has {', and '.join(losses)}." if losses else None


def _is_retuned(old: str, new: str) -> bool:
    """Whether both were tuned for one setup, so that a new config supersedes the old one."""
    before, after = read_origin(old), read_origin(new)
    return bool(
        before and after and (before.toolchain, before.device) == (after.toolchain, after.device)
    )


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
