"""The scalar ops of a contraction or a convolution, which IREE's matchers do not look at."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import transform

from candidates import mlir
from candidates.mlir.linalg_builder import generic_with_maps, projection, tensor_type
from candidates.mlir.sequences import find, require_count

_PRODUCT_OF = {"arith.addf": "arith.mulf", "arith.addi": "arith.muli"}
_SIGNED_CASTS = "arith.extf", "arith.truncf", "arith.extsi", "arith.trunci", "arith.sitofp"
_UNSIGNED_CASTS = "arith.extui", "arith.uitofp"


class ScalarOp(NamedTuple):
    """Operands are numbered through the block's arguments, and then the steps' results."""

    name: str
    operands: tuple[int, ...]
    result_type: str
    attributes: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Body:
    """A plain body casts both inputs to the type of its sum, and adds their product to that.

    It is matched exactly. Any other gets only lowerings that run it as written, so it is enough
    to tell it from the plain ones, by the ops that it holds.
    """

    op_counts: tuple[tuple[str, int], ...]
    argument_types: tuple[str, ...] = ()
    steps: tuple[ScalarOp, ...] = ()  # if it is plain
    unsigned: tuple[bool, bool] = field(default=(False, False), compare=False)  # of each input

    @staticmethod
    def of(op: ir.Operation) -> "Body":
        counts = tuple(sorted(Counter(inner.name for inner in mlir.nested_ops(op)).items()))
        block = mlir.body(op)
        casts = _casts_of_plain(block)
        if casts is None:
            return Body(counts)
        *ops, _ = mlir.nested_ops(op)
        values = [*block.arguments, *(op.result for op in ops)]
        steps = (
            ScalarOp(
                op.name,
                tuple(map(values.index, op.operands)),
                str(op.result.type),
                tuple((name, str(op.attributes[name])) for name in op.attributes),
            )
            for op in ops
        )
        lhs, rhs = (cast in _UNSIGNED_CASTS for cast in casts)
        return Body(
            counts, tuple(str(value.type) for value in block.arguments), tuple(steps), (lhs, rhs)
        )

    @property
    def is_plain(self) -> bool:
        """Only then do zeros that pad the inputs add nothing to the sum."""
        return bool(self.steps)

    @property
    def is_plain_and_signed(self) -> bool:
        """What IREE's intrinsics compute, and what it writes in place of a convolution's body."""
        return self.is_plain and not any(self.unsigned)

    @property
    def multiplies(self) -> bool:
        """Pooling has the loops of a convolution, and does not."""
        return any(name in _PRODUCT_OF.values() for name, _ in self.op_counts)

    def require(self, op: ir.Value) -> None:
        """Builds transform ops that fail unless the op has this body."""
        if self.is_plain:
            match = ir.Operation.create("transform.iree.match.regions", operands=[op], regions=1)
            self._build_holder(match.regions[0])
            return
        require_count(find(op), 1 + sum(count for _, count in self.op_counts))
        for name, count in self.op_counts:
            require_count(find(op, name), count)

    def _build_holder(self, region: ir.Region) -> None:
        """An op with no loops. Only its body is compared."""
        *inputs, total = types = list(map(ir.Type.parse, self.argument_types))

        def body(*arguments: ir.Value) -> ir.Value:
            values = list(arguments)
            for name, operands, result_type, given in self.steps:
                settings = {key: ir.Attribute.parse(text) for key, text in given}
                results, used = [ir.Type.parse(result_type)], [values[i] for i in operands]
                values.append(ir.Operation.create(name, results, used, settings).result)
            return values[-1]

        with ir.InsertionPoint(outer := region.blocks.append(*inputs, tensor_type([], total))):
            generic_with_maps(list(outer.arguments), [projection(0, [])] * len(types), (), body)
            transform.YieldOp([])


def _casts_of_plain(block: ir.Block) -> list[str] | None:
    """The op that casts each input, or an empty name. None if the body is not plain."""
    *ops, yielding = mlir.ops_in(block)
    *inputs, total = block.arguments
    if len(inputs) != 2 or len(ops) < 2:
        return None
    *casts, product, addition = ops
    if _PRODUCT_OF.get(addition.name) != product.name or yielding.operands[0] != addition.result:
        return None
    if any(cast.name not in (*_SIGNED_CASTS, *_UNSIGNED_CASTS) for cast in casts):
        return None
    cast_of = {cast.operands[0]: cast for cast in casts if cast.operands[0] in inputs}
    factors = {cast_of[operand].result if operand in cast_of else operand for operand in inputs}
    is_plain = (
        len(cast_of) == len(casts)
        and set(product.operands) == factors
        and set(addition.operands) == {total, product.result}
    )
    names = [cast_of[value].name if value in cast_of else "" for value in inputs]
    return names if is_plain else None
