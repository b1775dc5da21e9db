"""The choices that IREE's pipelines and recipes share. Member names are what users see."""

from enum import IntEnum


class SharedLayout(IntEnum):
    """How shared memory avoids bank conflicts."""

    padded = 0
    plain = 1
    swizzled = 2


class Convolution(IntEnum):
    """Whether windows are gathered into the rows of a matrix, or multiplied where they lie."""

    implicit_gemm = 0
    direct = 1


class Order(IntEnum):
    """The order in which workgroups walk the result."""

    default = 0
    transposed = 1
