"""Reads text as people save it, and writes files so that they are never half written."""

import io
import json
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tuner.errors import InputError

MAX_SETTINGS_BYTES = 4 * 2**20
_MAX_BLANK_BYTES = 1024


@contextmanager
def _open(path: Path, limit: int) -> Iterator[io.BufferedReader]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a regular file.")
        if status.st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit >> 20:,} MiB.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error


def read_head(path: Path, size: int, limit: int) -> bytes:
    """The first `size` bytes of a regular file that is at most `limit` bytes long."""
    with _open(path, limit) as file:
        return file.read(size)


@contextmanager
def open_text(path: Path, limit: int, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
    """Streams UTF-8, UTF-16 or UTF-32, whatever its byte order mark and line endings."""
    with (
        _open(path, limit) as file,
        io.TextIOWrapper(file, json.detect_encoding(file.peek()), errors) as text,
    ):
        yield text


def read_text(path: Path, limit: int = MAX_SETTINGS_BYTES) -> str:
    with open_text(path, limit) as file:
        text = file.read()
    if "\0" in text:
        raise InputError(f"{path} is a binary file, not text.")
    return text


def is_blank(path: Path) -> bool:
    """Whether there is nothing to lose: no file, or an empty one such as `mktemp` leaves."""
    if not path.exists():
        return True
    return path.stat().st_size <= _MAX_BLANK_BYTES and not path.read_bytes().strip()


def check_writable(path: Path) -> None:
    """Refuses now what `write_atomically` would fail on after the work is done."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        probe = _sibling(path.resolve())
        probe.touch(exist_ok=False)
        probe.unlink()
    except FileNotFoundError as error:
        raise InputError(f"Cannot write {path}: its folder does not exist.") from error
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    path = path.resolve()  # write through a link instead of replacing it
    draft = _sibling(path)
    try:
        with draft.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {path}: {error.strerror}.") from error


def _sibling(path: Path) -> Path:
    return path.with_name(f".iree-tune-{secrets.token_hex(6)}.tmp")
