"""Makes the dispatches of a model with inline weights hold their own constants.

IREE copies a small `dense_resource`, such as a bias, into the dispatch that reads it. Its data stay
at the end of the model's file, so the dispatch loses them as soon as it is printed alone.

This works on text, because the bindings cannot read a resource, and the parser renames a key that
its context has seen before.
"""

import math
import re

import numpy as np

from candidates.mlir import bit_width
from tuner.program.element_types import BUFFER_TYPES

_RESOURCES = "\n{-#\n"
_KEY = r'(?P<key>"(?:[^"\\]|\\.)*"|[^\s>]+)'
_BLOB = re.compile(rf'^ *{_KEY}: "0x\w{{8}}(?P<data>\w*)"', re.MULTILINE)  # after its alignment
_CONSTANT = re.compile(
    rf"^(?P<op> *%\S+ = arith\.constant (?:{{.*}} )?)dense_resource<{_KEY}>"
    r"(?P<type> : tensor<(?P<shape>(?:\d+x)*)(?P<element>complex<\w+>|\w+))",
    re.MULTILINE,
)


def with_dense_constants(flow: str) -> str:
    """The model's other resources are weights, and are left without data."""
    program, _, resources = flow.partition(_RESOURCES)
    blobs = {blob["key"]: blob["data"] for blob in _BLOB.finditer(resources)}

    def dense(constant: re.Match[str]) -> str:
        count = math.prod(map(int, constant["shape"].split("x")[:-1]))
        blob = bytes.fromhex(blobs.get(constant["key"], ""))
        data = _elements(blob, count, constant["element"])
        return f'{constant["op"]}dense<"0x{data.hex()}">{constant["type"]}'

    return _CONSTANT.sub(dense, program)


def _elements(blob: bytes, count: int, element_type: str) -> bytes:
    """Ones take the place of missing data, as in an executable that IREE has dumped."""
    size = math.ceil(bit_width(element_type) / 8)
    if len(blob) != count * size:
        dtype = BUFFER_TYPES.get(element_type)
        blob = np.ones(count, dtype).tobytes() if dtype else bytes(count * size)
    data = bytearray(blob)
    if count > 1 and data == data[:size] * count:
        data[-size] ^= 1  # IREE would fold a splat, and so build another kernel than the model's
    return bytes(data)
