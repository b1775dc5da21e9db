"""Reads a model: MLIR text or bytecode, ONNX, or an executable that IREE has dumped."""

import tempfile
from pathlib import Path

from tuner.errors import InputError
from tuner.inputs.executable import is_dump, read_dump
from tuner.inputs.onnx import read_onnx
from tuner.program.source import Source
from tuner.system.files import marked_encoding, read_head, read_text

MAX_MODEL_BYTES = 16 * 2**30
_MAX_DUMP_BYTES = 16 * 2**20
_SUFFIXES = (".mlir", ".mlirbc", ".onnx")
_BYTECODE_MAGIC = b"ML\xefR"


def is_model(path: Path) -> bool:
    """Any other file is a shape file. An empty one is neither."""
    head = read_head(path, len(_BYTECODE_MAGIC), MAX_MODEL_BYTES)
    if not head:
        raise InputError(f"{path} is empty.")
    return path.suffix.lower() in _SUFFIXES or head == _BYTECODE_MAGIC


def read_model(path: Path, scratch: Path) -> Source:
    head = read_head(path, 4096, MAX_MODEL_BYTES)
    if path.suffix.lower() == ".onnx":
        return read_onnx(path, scratch)
    if head.startswith(_BYTECODE_MAGIC):
        return Source(str(path), path)
    if b"\0" in head and not marked_encoding(head):
        raise InputError(f"{path} is a binary file, but not MLIR bytecode.")
    if path.stat().st_size <= _MAX_DUMP_BYTES and is_dump(text := _lenient_text(path, head)):
        return read_dump(path, text)
    if marked_encoding(head) or (b"\r" in head and b"\n" not in head):
        # MLIR's parser reads only plain UTF-8.
        clean = Path(tempfile.mkdtemp(dir=scratch)) / path.name
        clean.write_text(read_text(path, MAX_MODEL_BYTES), encoding="utf-8")
        return Source(str(path), clean)
    return Source(str(path), path)


def _lenient_text(path: Path, head: bytes) -> str:
    """MLIR takes any bytes in a comment or a string."""
    data = read_head(path, -1, _MAX_DUMP_BYTES)
    return data.decode(marked_encoding(head) or "utf-8", errors="replace").replace("\r", "\n")
