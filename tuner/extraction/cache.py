"""Keeps what was made of a model, so that the next command need not wait for it."""

import dataclasses
import functools
import hashlib
import io
import pickle
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Generic, TypeVar

from tuner.compiler.iree_compile import iree_version
from tuner.system import host
from tuner.system.files import write_atomically

Value = TypeVar("Value")

_FORMAT = 2
_SUFFIX = ".extraction"
_PACKAGES = ("tuner", "candidates")


@dataclass(frozen=True)
class Timed(Generic[Value]):
    value: Value
    seconds: float  # that making it took


@dataclass
class ExtractionCache:
    """A file that cannot be read or written costs only the work that it would have saved."""

    folder: Path | None = None
    max_bytes: int = 2**30
    worth_keeping_s: float = 0.5
    _invalidations: int = 0

    def get(
        self,
        program: Path | str,
        settings: Sequence[str],
        make: Callable[[], Value],
        shared: object = None,
    ) -> Timed[Value]:
        """`shared` is an object of this run that the value refers to. It is not stored."""
        file = self.folder and self.folder / f"{_key(program, settings)}{_SUFFIX}"
        if file:
            with suppress(OSError, ValueError):
                found = Timed(*unpack(file.read_bytes(), shared))
                file.touch()
                return found
        start, before = time.monotonic(), self._invalidations
        made = Timed(make(), time.monotonic() - start)
        if file and before == self._invalidations and made.seconds >= self.worth_keeping_s:
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(file, pack((made.value, made.seconds), shared))
                _trim(file.parent, self.max_bytes)
        return made

    def invalidate_pending(self) -> None:
        """Nothing that is being made at this moment will be stored."""
        self._invalidations += 1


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


def _trim(folder: Path, max_bytes: int) -> None:
    total = 0
    for file in sorted(folder.glob(f"*{_SUFFIX}"), key=lambda file: -file.stat().st_mtime):
        total += file.stat().st_size
        if total > max_bytes:
            file.unlink()


@functools.cache
def code_version(root: Path = Path(__file__).parents[2]) -> str:
    """For the key of any value that holds our classes. Any edit to a checkout changes it."""
    digest = hashlib.sha256()
    # A module's name cannot start as an editor's lock file does.
    for file in sorted(path for name in _PACKAGES for path in (root / name).rglob("[a-z_]*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def pack(value: object, shared: object) -> bytes:
    """`shared` is left out wherever it occurs, for `unpack` to put its own in."""

    class Packer(pickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            return "shared" if shared is not None and part is shared else None

        def reducer_override(self, part: object) -> Any:
            # Some Pythons, such as 3.11.2, would look a member up with `getattr`: no record.
            return (type(part), (part.value,)) if isinstance(part, Enum) else NotImplemented

    Packer(stream := io.BytesIO()).dump(value)
    return zlib.compress(stream.getvalue(), level=1)  # its checksum shows any damage


def unpack(data: bytes, shared: object) -> Any:
    """Raises `ValueError` if the data is damaged, or asks for anything but records."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, _: object) -> object:
            return shared

        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == ("collections", "Counter"):
                return super().find_class(module, name)
            if module.partition(".")[0] in _PACKAGES:
                found = super().find_class(module, name)
                if dataclasses.is_dataclass(found) or issubclass(found, Enum | tuple):
                    return found
            raise pickle.UnpicklingError(f"{module}.{name} is no record")

    try:
        return Unpacker(io.BytesIO(zlib.decompress(data))).load()
    except Exception as error:  # unpickling may raise nearly anything
        raise ValueError(error) from error
