"""Reads a model: MLIR text or bytecode."""

import tempfile
from pathlib import Path

from tuner.errors import InputError
from tuner.files import marked_encoding, read_head, read_text
from tuner.inputs.source import Source

MAX_MODEL_BYTES = 16 * 2**30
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
        raise InputError(f"{path} is an ONNX model. Convert it with iree-import-onnx first.")
    if head.startswith(_BYTECODE_MAGIC):
        return Source(str(path), path)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} is not a model. A model is a .mlir or .mlirbc file.")
    if marked_encoding(head) or (b"\r" in head and b"\n" not in head):
        # MLIR's parser reads only plain UTF-8.
        clean = Path(tempfile.mkdtemp(dir=scratch)) / path.name
        clean.write_text(read_text(path, MAX_MODEL_BYTES), encoding="utf-8")
        return Source(str(path), clean)
    if b"\0" in head:
        raise InputError(f"{path} is a binary file, but not MLIR bytecode.")
    return Source(str(path), path)
