"""The weights and inputs that a model is run with: the user's, and seeded ones for the rest."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import iree.runtime as rt
import numpy as np

from candidates.mlir import bit_width
from tuner.element_types import BUFFER_TYPES, FLOAT_TYPES, Array, Input
from tuner.errors import InputError
from tuner.files import read_head
from tuner.invocation import InputForm, Weight

ParameterFile = tuple[str, Path]  # with its scope

_MAX_PARAMETER_BYTES = 2**42
_POOL_SLACK = 2**16  # so that weights of one shape start at different places in their pool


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


def write_seeded_weights(weights: Sequence[Weight], seed: int, folder: Path) -> list[ParameterFile]:
    """Weights of one spread are windows of one pool, so billions of them take seconds."""
    rng, alike = np.random.default_rng(seed), defaultdict(list)
    for weight in weights:
        alike[weight.element_type, _bounds(weight)].append(weight)
    indices: dict[str, rt.ParameterIndex] = defaultdict(rt.ParameterIndex)
    for (name, bounds), members in alike.items():
        size = np.dtype(BUFFER_TYPES.get(name, np.uint8)).itemsize
        pool = _uniform(name, bounds, max(map(weight_bytes, members)) // size + _POOL_SLACK, rng)
        for weight in members:
            start = int(rng.integers(_POOL_SLACK)) * size
            window = pool.view(np.uint8)[start : start + weight_bytes(weight)]
            indices[weight.scope].add_buffer(weight.key, window)
    files = [(scope, folder / f"seeded_{i}.irpa") for i, scope in enumerate(indices)]
    for scope, path in files:
        indices[scope].create_archive_file(str(path))
    return files


def as_argument(given: Input, form: InputForm) -> Input:
    """A whole number serves as a float."""
    is_float = form.shape is None and form.element_type in FLOAT_TYPES
    return float(given) if is_float else given


def seeded_inputs(forms: Sequence[InputForm], seed: int) -> list[Input]:
    """Integers are valid indices where they index memory, and otherwise 1, as in a mask."""
    rng = np.random.default_rng(seed)

    def draw(form: InputForm) -> Input:
        name = form.element_type
        if form.shape is None:
            return as_argument(form.value, form)
        dtype = BUFFER_TYPES.get(name, np.int8)
        if form.index_limit:
            return np.asarray(rng.integers(0, form.index_limit, form.shape)).astype(dtype)
        if name in FLOAT_TYPES:
            return _uniform(name, (-1, 1), math.prod(form.shape), rng).reshape(form.shape)
        return np.ones(form.shape, dtype)

    return list(map(draw, forms))


def _bounds(weight: Weight) -> tuple[float, float]:
    """These keep activations near 1 from layer to layer."""
    if weight.element_type not in FLOAT_TYPES:
        return 0, 2
    if sum(size > 1 for size in weight.shape) > 1:
        fan_in = math.prod(weight.shape[1:])
        bound = 2.0 ** round(math.log2(math.sqrt(3 / fan_in)) - 0.5)
        return -bound, bound
    return (-0.125, 0.125) if "bias" in weight.key else (0.5, 1.5)


def _uniform(name: str, bounds: tuple[float, float], count: int, rng: np.random.Generator) -> Array:
    low, high = bounds
    values = rng.random(count, np.float32) * np.float32(high - low) + np.float32(low)
    return np.asarray(values.astype(BUFFER_TYPES.get(name, np.uint8)))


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
