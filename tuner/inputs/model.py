"""Reads a model: MLIR text or bytecode, ONNX, or an executable that IREE has dumped."""

import importlib.util
import shlex
import tempfile
from pathlib import Path
from subprocess import PIPE, STDOUT

from candidates.mlir import BYTECODE_MAGIC
from tuner.errors import InputError
from tuner.inputs.executable import is_dump, read_dump
from tuner.program.source import DimNames, Source
from tuner.system import children
from tuner.system.files import open_text, read_head, read_text

MAX_MODEL_BYTES = 16 * 2**30
_MAX_DUMP_CHARACTERS = 16 * 2**20
_LEAST_OPSET = 17  # IREE cannot compile many ops of older operator sets
_IMPORTER = "iree.compiler.tools.import_onnx"


def read_model(path: Path, scratch: Path) -> Source | None:
    """None if the file is not a model."""
    head, suffix = read_head(path, len(BYTECODE_MAGIC), MAX_MODEL_BYTES), path.suffix.lower()
    if not head:
        raise InputError(f"{path} is empty.")
    if suffix == ".onnx":
        return _read_onnx(path, scratch)
    if head == BYTECODE_MAGIC:
        return Source(str(path), path.absolute())
    return _read_mlir(path, scratch) if suffix in (".mlir", ".mlirbc") else None


def _read_mlir(path: Path, scratch: Path) -> Source:
    # MLIR takes any bytes in a comment or a string.
    with open_text(path, MAX_MODEL_BYTES, errors="replace") as file:
        head = file.read(_MAX_DUMP_CHARACTERS)
        is_plain = file.encoding == "utf-8" and file.newlines != "\r"  # as MLIR's parser needs
    if "\0" in head[:4096]:
        raise InputError(f"{path} is a binary file, but not MLIR bytecode.")
    if len(head) < _MAX_DUMP_CHARACTERS and is_dump(head):
        return read_dump(path, head)
    if is_plain:
        return Source(str(path), path.absolute())
    plain = Path(tempfile.mkdtemp(dir=scratch)) / path.name
    plain.write_text(read_text(path, MAX_MODEL_BYTES), encoding="utf-8")
    return Source(str(path), plain)


def _read_onnx(path: Path, scratch: Path) -> Source:
    """Goes through IREE's own importer, so that the spec fits what that gives."""
    if importlib.util.find_spec("onnx") is None:
        raise InputError(f"Reading {path} needs the onnx package. Install iree-tuner[onnx].")
    opset, names = _opset_and_dim_names(path)
    options = [f"--opset-version={_LEAST_OPSET}"] if opset < _LEAST_OPSET else []
    imported = Path(tempfile.mkdtemp(dir=scratch)) / f"{path.stem}.mlir"
    arguments = [str(path.absolute()), *options, f"-o{imported}"]
    with children.start_module(_IMPORTER, arguments, {}, stdout=PIPE, stderr=STDOUT) as process:
        try:
            output = process.communicate()[0].decode(errors="replace")
        finally:
            process.kill()
    if process.returncode:
        cause = (output.strip().splitlines() or [f"it exited with {process.returncode}"])[-1]
        raise InputError(f"iree-import-onnx cannot read {path}: {cause[:300]}")
    command = shlex.join(["iree-import-onnx", str(path), *options, "-o", imported.name])
    note = f"The spec is for what `{command}` gives."
    return Source(str(path), imported, dim_names=names, note=note)


def _opset_and_dim_names(path: Path) -> tuple[int, DimNames]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is not an ONNX model, or it is cut short.") from error
    opsets = [opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")]
    weights = {weight.name for weight in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    names = tuple(
        ((position, axis), dim.dim_param)
        for position, value in enumerate(inputs)
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if dim.dim_param
    )
    return max(opsets, default=_LEAST_OPSET), names
