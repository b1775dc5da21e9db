"""Reads the files of PyTorch's TunableOp, whether of results or of untuned GEMMs."""

import re

from tuner.inputs.shape_files.blas import Product, remarks_on_bias
from tuner.inputs.shape_files.spelling import Call, LineError, look_up

_TYPES = {
    "half": "f16",
    "bfloat16": "bf16",
    "float": "f32",
    "tf32": "f32",
    "float8_e4m3fn": "f8e4m3fn",
    "float8_e4m3fnuz": "f8e4m3fnuz",
    "float8_e5m2": "f8e5m2",
    "float8_e5m2fnuz": "f8e5m2fnuz",
}
_EPILOGUES = {"gemm": "", "gemmandbias": "bias", "gemmstridedbatched": "", "scaledgemm": ""}
_FIRST_CELLS = re.compile(r"""([^\s,;|"']*)[\s,;|"']*([^\s,;|"']*)""")
_OPERATION = re.compile("(.*?)tunableop_(.*)_([nt]{2})")
_TYPE_NAME = re.compile("float8_[^_]*|[^_]+")
_PARAMETERS = re.compile(
    "(?P<transposes>[nt]{2})_(?P<m>#)_(?P<n>#)_(?P<k>#)(?:_b_(?P<batch>#))?"
    "(?:_ld_(?P<lda>#)_(?P<ldb>#)_(?P<ldc>#))?"
    "(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias>[a-z0-9]+))?".replace("#", "[0-9]{1,18}")
)


def without_solution(line: str) -> tuple[str, str]:
    """The solution and its time say nothing of the problem."""
    cells = _FIRST_CELLS.match(line)
    assert cells  # every part of the pattern may be empty
    return f"{cells[1]},{cells[2]}", ""


def read_tunable_op(line: str) -> list[Call]:
    name, _, parameters = line.lower().partition(",")
    if not (operation := _OPERATION.fullmatch(name)):
        raise LineError(f"'{name}' is not an operation such as GemmTunableOp_Half_TN")
    if not (given := _PARAMETERS.fullmatch(parameters)):
        raise LineError(f"'{parameters}' is not a list of sizes such as tn_4096_64_1024")
    family, types, transposes = operation.groups()
    bias = look_up(_EPILOGUES, family, "the operation")
    if transposes != given["transposes"]:
        raise LineError(f"its name says {transposes}, but its sizes say {given['transposes']}")
    if ("batched" in family) != bool(given["batch"]):
        raise LineError("a batch size, as in _B_8, goes with GemmStridedBatched and no other")
    m, n, k, batch = (int(given[each] or 1) for each in ("m", "n", "k", "batch"))
    product = Product(m, n, k, transposes, batch)
    for matrix in "abc":
        product.check_leading_dimension(matrix, int(given[f"ld{matrix}"] or 0))
    has_bias = bias or given["bias"] not in (None, "none")
    epilogue = ["dequant"] * (given["rowwise"] == "1") + ["bias"] * bool(has_bias)
    a, b, out = _types(types)
    bias_type = out if given["bias"] in (None, "none") else _TYPES.get(given["bias"], given["bias"])
    return [Call(product.spelled(a, b, out, epilogue), remarks=remarks_on_bias(bias_type, out))]


def _types(names: str) -> tuple[str, str, str]:
    """Those of A, B and the result. A scaled GEMM names all three."""
    types = [look_up(_TYPES, each, "the type") for each in _TYPE_NAME.findall(names)]
    if len(types) not in (1, 3):
        raise LineError(f"'{names}' is not one type, or three")
    a, b, out = types * (3 // len(types))
    return a, b, out
