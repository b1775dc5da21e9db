"""Keeps what was made of a model, so that the next command need not wait for it."""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from tuner.compiler.iree_compile import iree_version
from tuner.extraction.records import pack, unpack
from tuner.system import host
from tuner.system.files import write_atomically

Value = TypeVar("Value")

_FORMAT = 2
_MAX_BYTES = 2**30
_WORTH_KEEPING_S = 0.5
_SUFFIX = ".extraction"


@dataclass(frozen=True)
class Made(Generic[Value]):
    value: Value
    seconds: float  # that making it took


class Cache:
    """A file that cannot be read or written costs only the work that it would have saved."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._spoilings = folder, 0

    def get(
        self,
        program: Path | str,
        settings: Sequence[str],
        make: Callable[[], Value],
        shared: object = None,
    ) -> Made[Value]:
        """`shared` is an object of this run that the value refers to. It is not stored."""
        file = self._folder and self._folder / f"{_key(program, settings)}{_SUFFIX}"
        if file:
            with suppress(OSError, ValueError):
                found = Made(*unpack(file.read_bytes(), shared))
                file.touch()
                return found
        start, spoilings = time.monotonic(), self._spoilings
        made = Made(make(), time.monotonic() - start)
        if file and spoilings == self._spoilings and made.seconds >= _WORTH_KEEPING_S:
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(file, pack((made.value, made.seconds), shared))
                _trim(file.parent)
        return made

    def spoil(self) -> None:
        """Nothing that is being made at this moment will be stored."""
        self._spoilings += 1


def _key(program: Path | str, settings: Sequence[str]) -> str:
    if isinstance(program, Path):
        with program.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    else:
        digest = hashlib.sha256(program.encode())
    files, cpu = list(map(_named_file, settings)), host.cpu_name()  # `host` stands for this CPU
    context = _FORMAT, iree_version(), cpu, settings, files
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
