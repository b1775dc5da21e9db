"""Tells a dispatch by the ops that it holds, where its root alone says too little.

An elementwise op looks just like the epilogue of a GEMM, or the prologue of a reduction.
"""

from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import transform
from iree.compiler.dialects.transform import structured

from candidates import mlir
from candidates.mlir.sequences import find, require_count

_COMPARED_ATTRIBUTES = ("indexing_maps", "iterator_types")


def compute_ops(function: ir.Operation) -> list[ir.Operation]:
    """The ops that IREE can tile, in order."""
    return [
        op
        for op in mlir.nested_ops(function)
        if len(op.results)
        and isinstance(op.results[0].type, ir.RankedTensorType)
        and (op.name.startswith(("linalg.", "iree_linalg_ext.")) or op.name == "tensor.pad")
    ]


@dataclass(frozen=True)
class OpForm:
    """An op without its body. Types and attributes are as MLIR prints them."""

    name: str
    operand_types: tuple[str, ...]
    attributes: tuple[tuple[str, str], ...]

    @staticmethod
    def of(op: ir.Operation) -> "OpForm":
        present = (name for name in _COMPARED_ATTRIBUTES if name in op.attributes)
        return OpForm(
            op.name,
            tuple(str(operand.type) for operand in op.operands),
            tuple((name, str(op.attributes[name])) for name in present),
        )

    def match_in(self, function: ir.Value) -> ir.Value:
        types = [ir.TypeAttr.get(ir.Type.parse(kind)) for kind in self.operand_types]
        given = {name: ir.Attribute.parse(text) for name, text in self.attributes}
        return find(function, self.name, having=given, filter_operand_types=ir.ArrayAttr.get(types))

    def require(self, op: ir.Value) -> None:
        """Builds transform ops that fail unless the op has this form."""
        require_count(self.match_in(op), 1)


@dataclass(frozen=True)
class Outline:
    ops: tuple[OpForm, ...]
    root: int
    # Where it is given, the root's body must have this many ops.
    root_body: int | None = None

    @staticmethod
    def of(root: ir.Operation, with_body: bool = False) -> "Outline":
        ops = compute_ops(mlir.enclosing(root, "func.func"))
        body = sum(1 for _ in mlir.nested_ops(root)) if with_body else None
        return Outline(tuple(map(OpForm.of, ops)), ops.index(root), body)

    def handle_of(self, function: ir.Value, position: int) -> ir.Value:
        """The handle of one op, in a function that has this outline."""
        form = self.ops[position]
        alike, count = form.match_in(function), self.ops.count(form)
        if count == 1:
            return alike
        split = transform.SplitHandleOp([alike.type] * count, alike)
        return split.results[self.ops[:position].count(form)]

    def search(self, op: ir.Value) -> list[ir.Value]:
        """Builds transform ops that go from an op of a function to its root, or fail in another."""
        function = transform.GetParentOp(op.type, op).result
        tileable = structured.MatchInterfaceEnum.TilingInterface
        require_count(find(function, interface=tileable), len(self.ops))
        for form in dict.fromkeys(self.ops):
            require_count(form.match_in(function), self.ops.count(form))
        root = self.handle_of(function, self.root)
        if self.root_body is not None:
            require_count(find(root), 1 + self.root_body)
        return [root]
