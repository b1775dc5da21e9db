"""Keeps a copy of the spec that an upgrade replaces, if that holds more than the new one."""

import itertools
from pathlib import Path

from candidates.library.merging import merge
from tuner.errors import InputError
from tuner.files import write_atomically
from tuner.spec_file import read_linkable_spec


def back_up_if_needed(path: Path, new_spec: str) -> str | None:
    """Returns what to tell the user, if it made a copy."""
    if not path.exists():
        return None
    try:
        merged = merge([new_spec, read_linkable_spec(path)], header="")
    except InputError:
        return f"This IREE cannot read the old spec's entries. It is kept as {_copy(path)}."
    if not (lost := [each.entry for each in merged.kept if each.spec]):
        return None
    return (
        f"The new spec has nothing in place of {', '.join(lost)}. "
        f"The old one is kept as {_copy(path)}, and `iree-tune merge` can take them from there."
    )


def _copy(path: Path) -> Path:
    numbered = (path.with_name(f"{path.name}.old{n or ''}") for n in itertools.count())
    copy = next(itertools.filterfalse(Path.exists, numbered))
    write_atomically(copy, path.read_bytes())
    return copy
