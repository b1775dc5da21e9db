"""The parts of buffers that a dispatch reads and writes, where it does not take them whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from candidates.mlir import opaque

FLOW_LOAD = "iree_tensor_ext.dispatch.tensor.load"
SUBVIEW = "memref.subview"  # what a spec sees in place of the other two
_BUFFER_OPERAND = {FLOW_LOAD: 0, "iree_tensor_ext.dispatch.tensor.store": 1, SUBVIEW: 0}


@dataclass(frozen=True, order=True)
class Slice:
    """Any dynamic number is negative."""

    element_type: str
    whole: tuple[int, ...]
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]
    steps: tuple[int, ...]

    @staticmethod
    def of(op: ir.Operation) -> "Slice":
        buffer = buffer_type(op.operands[_BUFFER_OPERAND[op.name]])
        names = "static_offsets", "static_sizes", "static_strides"
        numbers = (tuple(op.attributes[name]) for name in names)
        return Slice(str(buffer.element_type), tuple(buffer.shape), *numbers)

    @property
    def is_whole(self) -> bool:
        return self.sizes == self.whole and not any(self.offsets) and {*self.steps} <= {1}

    @property
    def dynamic_numbers(self) -> int:
        return sum(number < 0 for number in (*self.offsets, *self.sizes, *self.steps))

    def has_rows_aligned_to(self, size: int) -> bool:
        """Whether each row is contiguous, and starts a multiple of `size` bytes into the buffer."""
        run = max(size * 8 // mlir.bit_width(self.element_type), 1)
        offset, pitch = self.offsets[-1], self.whole[-1] if self.whole[1:] else 0
        return self.steps[-1] == 1 and all(
            start >= 0 and start % run == 0 for start in (offset, pitch)
        )


def slices_beside(root: ir.Operation, inputs: Sequence[ir.Value]) -> frozenset[Slice]:
    """Those of the root's dispatch, but for the ones that it takes as these inputs."""
    ops = mlir.nested_ops(mlir.enclosing(root, "func.func"))
    parts = (op for op in ops if op.name in _BUFFER_OPERAND and not {*op.results} & {*inputs})
    return frozenset(part for part in map(Slice.of, parts) if not part.is_whole)


def buffer_type(buffer: ir.Value) -> ir.ShapedType:
    if isinstance(buffer.type, ir.MemRefType):
        return buffer.type
    return opaque.dispatch_tensor(buffer.type)[1]
