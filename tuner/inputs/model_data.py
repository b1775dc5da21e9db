"""The weights and inputs that the user gives for a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import iree.runtime as rt

from candidates.mlir import bit_width
from tuner.errors import InputError
from tuner.program.element_types import FLOAT_TYPES, Input
from tuner.program.invocation import InputForm, Weight
from tuner.system.files import read_head

ParameterFile = tuple[str, Path]  # with its scope

_MAX_PARAMETER_BYTES = 2**42


@dataclass(frozen=True)
class GivenParameters:
    scope: str
    path: Path
    sizes: Mapping[str, int]  # the bytes of each parameter, by its key


def read_parameters(text: str) -> GivenParameters:
    """Reads `--parameters`, which is FILE or SCOPE=FILE."""
    scope, _, name = ("", "", text) if Path(text).exists() else text.partition("=")
    scope, path = (scope, Path(name).expanduser()) if name else ("", Path(scope).expanduser())
    read_head(path, 1, _MAX_PARAMETER_BYTES)
    return GivenParameters(scope, path.absolute(), _sizes_in(path))


def missing_weights(weights: Sequence[Weight], files: Sequence[GivenParameters]) -> list[Weight]:
    given = {(each.scope, key) for each in files for key in each.sizes}
    return [each for each in weights if (each.scope, each.key) not in given]


def check_parameters(weights: Sequence[Weight], files: Sequence[GivenParameters]) -> None:
    """Refuses a file that would be ignored, or that would fail the model run after the tuning."""
    missing = missing_weights(weights, files)
    for given in files:
        scope, path, sizes = given.scope, given.path, given.sizes
        supplied = [each for each in weights if each.scope == scope and each.key in sizes]
        if missing and not supplied:
            wanted = missing[0]
            advice = f" Give it as {wanted.scope}={path.name}." * (wanted.key in sizes)
            raise InputError(
                f"{path} supplies none of the model's weights, "
                f"such as '{wanted.key}' in the scope '{wanted.scope}'.{advice}"
            )
        for each in supplied:
            if sizes[each.key] < weight_bytes(each):
                raise InputError(
                    f"'{each.key}' has {sizes[each.key]:,} bytes in {path}, "
                    f"and the model needs {weight_bytes(each):,}."
                )


def weight_bytes(weight: Weight) -> int:
    return math.ceil(math.prod(weight.shape) * bit_width(weight.element_type) / 8)


def as_argument(given: Input, form: InputForm) -> Input:
    """A whole number serves as a float."""
    is_float = form.shape is None and form.element_type in FLOAT_TYPES
    return float(given) if is_float else given


def _sizes_in(path: Path) -> dict[str, int]:
    index = rt.ParameterIndex()
    try:
        index.load(str(path))
    except (ValueError, RuntimeError, IndexError) as error:
        cause = str(error).split(";")[-1].strip()
        raise InputError(
            f"Cannot read the parameters in {path} ({cause}). "
            "They must be an .irpa, .safetensors or .gguf file."
        ) from error
    return {key: entry.length for key, entry in index.items()}
