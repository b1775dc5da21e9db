"""Sends objects to a machine that shares no file system, with each file that they name."""

import io
import itertools
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Outbox:
    """A file is sent once, so it must not change. Its copy lasts about as long as it does."""

    def __init__(
        self,
        append: Callable[[str, bytes], None],
        remove: Callable[[str], None],
        chunk_bytes: int = 32 * 2**20,
    ) -> None:
        self._append, self._remove, self._chunk_bytes = append, remove, chunk_bytes
        self._sent: dict[Path, str] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def pack(self, message: object) -> bytes:
        send = self._send

        class Packer(pickle.Pickler):
            def persistent_id(self, value: object) -> str | None:
                return send(value) if isinstance(value, Path) else None

        Packer(packed := io.BytesIO()).dump(message)
        return packed.getvalue()

    def _send(self, path: Path) -> str:
        with self._lock:
            if path not in self._sent:
                for gone in [sent for sent in self._sent if not sent.exists()]:
                    self._remove(self._sent.pop(gone))
                name = f"{next(self._numbers)}{path.suffix}"  # which tells IREE a file's format
                with path.open("rb") as file:
                    self._append(name, file.read(self._chunk_bytes))
                    while chunk := file.read(self._chunk_bytes):
                        self._append(name, chunk)
                self._sent[path] = name
            return self._sent[path]


class Inbox:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def append(self, name: str, chunk: bytes) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(chunk)

    def remove(self, name: str) -> None:
        (self._folder / name).unlink()

    def unpack(self, packed: bytes) -> Any:
        folder = self._folder

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, name: str) -> Path:
                return folder / name

        return Unpacker(io.BytesIO(packed)).load()
