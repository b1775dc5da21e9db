"""Reads an ONNX model through IREE's own importer, so that the spec fits what that gives."""

import importlib.util
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tuner.errors import InputError
from tuner.program.source import DimNames, Source
from tuner.system import children

# IREE cannot compile many ops of older operator sets.
_LEAST_OPSET = 17
_IMPORTER = "iree.compiler.tools.import_onnx"


def read_onnx(path: Path, scratch: Path) -> Source:
    if importlib.util.find_spec("onnx") is None:
        raise InputError(f"Reading {path} needs the onnx package. Install iree-tuner[onnx].")
    opset, names = _inspect(path)
    options = [f"--opset-version={_LEAST_OPSET}"] if opset < _LEAST_OPSET else []
    imported = Path(tempfile.mkdtemp(dir=scratch)) / f"{path.stem}.mlir"
    command = [sys.executable, "-m", _IMPORTER, str(path.absolute()), *options, f"-o{imported}"]
    with children.start(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            output = process.communicate()[0].decode(errors="replace")
        finally:
            process.kill()
    if process.returncode:
        cause = (output.strip().splitlines() or [f"it exited with {process.returncode}"])[-1]
        raise InputError(f"iree-import-onnx cannot read {path}: {cause[:300]}")
    recipe = shlex.join(["iree-import-onnx", str(path), *options, "-o", imported.name])
    return Source(
        str(path), imported, dim_names=names, note=f"The spec is for what `{recipe}` gives."
    )


def _inspect(path: Path) -> tuple[int, DimNames]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is not an ONNX model, or it is cut short.") from error
    opsets = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    weights = {each.name for each in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    names = tuple(
        ((position, axis), dim.dim_param)
        for position, each in enumerate(inputs)
        for axis, dim in enumerate(each.type.tensor_type.shape.dim)
        if dim.dim_param
    )
    return max(opsets, default=_LEAST_OPSET), names
