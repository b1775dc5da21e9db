"""Turns the project's own dataclasses into bytes, and back, for as long as its code is the same."""

import dataclasses
import functools
import hashlib
import io
import pickle
import zlib
from enum import Enum
from pathlib import Path
from typing import Any

_PACKAGES = ("tuner", "candidates")


@functools.cache
def code_version() -> str:
    """Unlike the release's number, it changes with any edit to a checkout."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    # A module's name cannot start as an editor's lock file does.
    for file in sorted(each for name in _PACKAGES for each in (root / name).rglob("[a-z_]*.py")):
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
