"""Turns a column-major GEMM, as BLAS libraries describe it, into a row-major shape."""

from collections.abc import Sequence
from typing import NamedTuple

from tuner.inputs.shape_files.spelling import LineError, check_packed, spell


class Product(NamedTuple):
    """C[m, n] = op(A) op(B), in which a column's elements are neighbours."""

    m: int
    n: int
    k: int
    transposes: str  # of A and of B, such as `tn`
    batch: int = 1

    def stored(self, matrix: str) -> tuple[int, int]:
        """The rows and columns of `a`, `b`, `c` or `d`."""
        if matrix == "a":
            return (self.m, self.k) if self.transposes[0] == "n" else (self.k, self.m)
        if matrix == "b":
            return (self.k, self.n) if self.transposes[1] == "n" else (self.n, self.k)
        return self.m, self.n

    def check_leading_dimension(self, matrix: str, given: int) -> None:
        """The benchmarks raise one that is too small, and a single column never uses it."""
        rows, columns = self.stored(matrix)
        if given > rows and columns > 1:
            check_packed(f"ld{matrix}", given, rows)

    def spelled(self, a_type: str, b_type: str, out: str, epilogue: Sequence[str]) -> str:
        """In row-major order the same memory holds C's transpose, in which B comes first."""
        if a_type != b_type and not ("f8" in a_type and "f8" in b_type):
            raise LineError(f"it multiplies {a_type} by {b_type}; only 8-bit floats can be mixed")
        sizes = self.batch, self.n, self.m, self.k
        return spell("gemm", sizes, b_type, self.transposes[::-1], *epilogue, rhs=a_type, out=out)


def remarks_on_bias(dtype: str, out: str) -> list[str]:
    """A shape's bias has the result's type."""
    return [f"a bias of {dtype} is tuned as one of the result's type, {out}"] * (dtype != out)
