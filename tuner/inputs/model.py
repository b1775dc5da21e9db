"""Reads a model: MLIR text or bytecode, ONNX, or an executable that IREE has dumped."""

import tempfile
from pathlib import Path

from tuner.errors import InputError
from tuner.files import marked_encoding, read_head, read_text
from tuner.inputs.executable import is_dump, read_dump
from tuner.inputs.onnx import read_onnx
from tuner.inputs.source import Source

MAX_MODEL_BYTES = 16 * 2**30
_MAX_DUMP_BYTES = 16 * 2**20
_SUFFIXES = (".mlir", ".mlirbc")
_BYTECODE_MAGIC = b"ML\xefR"


def read_model(path: Path, scratch: Path) -> Source:
    if not path.suffix and not path.exists():
        raise InputError(
            f"'{path}' is not a file, a shape or a suite. "
            "Try model.mlir, gemm:512x1536x384 or suite:headline."
        )
    head = read_head(path, 4096, MAX_MODEL_BYTES)
    if not head:
        raise InputError(f"{path} is empty.")
    if path.suffix.lower() == ".onnx":
        return read_onnx(path, scratch)
    if head.startswith(_BYTECODE_MAGIC):
        return Source(str(path), path)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} is not a model. A model is a .mlir, .mlirbc or .onnx file.")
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
