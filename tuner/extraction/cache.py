"""Keeps what the compiler made of a model, so that the next command need not wait for it."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner import host
from tuner.compiler import iree_version
from tuner.files import write_atomically

_FORMAT = 1
_MAX_BYTES = 2**30
_WORTH_KEEPING_S = 0.5
_SUFFIX = ".extraction.json"


@dataclass(frozen=True)
class Compiled:
    texts: dict[str, str]
    seconds: float  # that making them took


@dataclass(frozen=True)
class Cache:
    """A file that cannot be read or written costs only the compile."""

    folder: Path | None = None

    def get(
        self, program: Path | str, flags: Sequence[str], make: Callable[[], dict[str, str]]
    ) -> Compiled:
        file = self.folder and self.folder / f"{_key(program, flags)}{_SUFFIX}"
        if file:
            with suppress(OSError, ValueError, KeyError, TypeError):
                stored = json.loads(file.read_bytes())
                found = Compiled(dict(stored["texts"]), float(stored["seconds"]))
                file.touch()
                return found
        start = time.monotonic()
        made = Compiled(make(), time.monotonic() - start)
        if file and made.seconds >= _WORTH_KEEPING_S:
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(file, json.dumps({"format": _FORMAT, **vars(made)}))
                _trim(file.parent)
        return made


def _key(program: Path | str, flags: Sequence[str]) -> str:
    if isinstance(program, Path):
        with program.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    else:
        digest = hashlib.sha256(program.encode())
    # The `host` target stands for this CPU.
    context = _FORMAT, iree_version(), host.cpu_name(), flags, list(map(_named_file, flags))
    digest.update(repr(context).encode())
    return digest.hexdigest()


def _named_file(flag: str) -> tuple[int, int] | None:
    """A flag may name a file, such as a preprocessing script, that has changed since."""
    try:
        status = Path(flag.rpartition("=")[2].partition("@")[0]).stat()
    except (OSError, ValueError):
        return None
    return (status.st_size, status.st_mtime_ns) if "=" in flag else None


def _trim(folder: Path) -> None:
    total = 0
    for file in sorted(folder.glob(f"*{_SUFFIX}"), key=lambda each: -each.stat().st_mtime):
        total += file.stat().st_size
        if total > _MAX_BYTES:
            file.unlink()
