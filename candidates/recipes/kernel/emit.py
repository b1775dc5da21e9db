"""Writes index arithmetic, loops and buffers at the current insertion point."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import affine, arith, gpu, llvm, memref, nvvm, scf, vector

from candidates.mlir import attributes, size_in_bytes
from candidates.mlir.linalg_builder import add, constant

_WORD_BYTES = 4

_Dimensions = Mapping[ir.Value, ir.AffineExpr]


@dataclass(frozen=True)
class Index:
    """An affine expression of index values. It becomes one `affine.apply` where it is used."""

    operands: tuple[ir.Value, ...]
    expression: Callable[[_Dimensions], ir.AffineExpr]

    @staticmethod
    def of(value: "Index | ir.Value | int") -> "Index":
        if isinstance(value, Index):
            return value
        if isinstance(value, int):
            return Index((), lambda _: ir.AffineConstantExpr.get(value))
        return Index((value,), lambda dimensions: dimensions[value])

    def __add__(self, other: "Index | int") -> "Index":
        return self._with(operator.add, other)

    def __mul__(self, factor: int) -> "Index":
        return self._with(operator.mul, factor)

    def __floordiv__(self, divisor: int) -> "Index":
        return self._with(ir.AffineExpr.get_floor_div, divisor)

    def __mod__(self, divisor: int) -> "Index":
        return self._with(operator.mod, divisor)

    def __xor__(self, other: "Index") -> "Index":
        return Index.of(arith.xori(self.value(), other.value()))

    def at_most(self, limit: "Index | int") -> "Index":
        return Index.of(arith.minui(*values([self, limit])))

    def value(self, name: str = "") -> ir.Value:
        dimensions = {operand: ir.AffineDimExpr.get(i) for i, operand in enumerate(self.operands)}
        expression = self.expression(dimensions)
        if isinstance(expression, ir.AffineDimExpr):
            return self.operands[expression.position]
        if isinstance(expression, ir.AffineConstantExpr):
            return arith.constant(ir.IndexType.get(), expression.value)
        mapping = ir.AffineMap.get(len(self.operands), 0, [expression])
        return affine.apply(mapping, self.operands, loc=named(name))

    def named(self, name: str) -> "Index":
        """Computes it here, once."""
        return Index.of(self.value(name))

    def _with(self, combine: Callable[..., ir.AffineExpr], other: "Index | int") -> "Index":
        right = Index.of(other)
        return Index(
            tuple(dict.fromkeys(self.operands + right.operands)),
            lambda dimensions: combine(self.expression(dimensions), right.expression(dimensions)),
        )


ZERO = Index.of(0)
Address = tuple[ir.Value, Sequence[Index]]  # a buffer, and indices into it


def named(name: str) -> ir.Location:
    """The printer names a value after its location."""
    return ir.Location.name(name) if name else ir.Location.unknown()


def values(indices: Sequence[Index | int]) -> list[ir.Value]:
    return [Index.of(index).value() for index in indices]


@contextmanager
def loop(name: str, start: int, stop: Index | int, unroll: int | None = None) -> Iterator[Index]:
    """Unrolled fully, unless told how far. LLVM does that, which keeps the spec short."""
    if stop == start + 1:
        yield Index.of(start)
        return
    op = scf.ForOp(*values([start, stop, 1]))
    op.attributes["loop_annotation"] = attributes.unrolling(unroll)
    op.induction_variable.set_location(named(name))
    with ir.InsertionPoint(op.body):
        yield Index.of(op.induction_variable)
        scf.YieldOp([])


@contextmanager
def when(index: Index, comparison: str, bound: Index | int) -> Iterator[None]:
    op = scf.IfOp(compare(index, comparison, bound))
    with ir.InsertionPoint(op.then_block):
        yield
        scf.YieldOp([])


def compare(index: Index, comparison: str, bound: Index | int) -> ir.Value:
    return arith.cmpi(arith.CmpIPredicate[comparison], *values([index, bound]))


def in_turns(own_turn: Index, turns: int, write: Callable[[bool], None]) -> None:
    """The first warps write, and the others then add in order, so every run gives the same bits."""
    with when(own_turn, "eq", 0):
        write(False)
    nvvm.barrier()
    if turns > 1:
        with loop("turn", 1, turns, unroll=1) as turn:
            with when(own_turn + turn * -1, "eq", 0):
                write(True)
            nvvm.barrier()


def widened(number: ir.Value) -> ir.Value:
    f32 = ir.F32Type.get()
    return number if number.type == f32 else arith.extf(f32, number)


def registers(name: str, shape: Sequence[int], element: ir.Type) -> ir.Value:
    """A thread's own array. Once the loops are unrolled, LLVM keeps it in registers."""
    return memref.alloca(ir.MemRefType.get(shape, element), [], [], alignment=16, loc=named(name))


def binding_type(
    shape: Sequence[int], strides: Sequence[int | None], element: ir.Type
) -> ir.MemRefType:
    """That of a view of global memory, at any offset."""
    unknown = ir.ShapedType.get_dynamic_stride_or_offset()
    layout = ir.StridedLayoutAttr.get(unknown, [stride or unknown for stride in strides])
    return ir.MemRefType.get(shape, element, layout, attributes.binding_memory())


def buffer_of(tile: ir.Value, strides: Sequence[int | None]) -> ir.Value:
    """The global memory that holds a tensor."""
    view = binding_type(tile.type.shape, strides, tile.type.element_type)
    read_only = {"read_only": attributes.flag()}
    return ir.Operation.create("bufferization.to_buffer", [view], [tile], read_only).result


def zeros(length: int, element: ir.Type) -> ir.Value:
    return vector.broadcast(ir.VectorType.get([length], element), constant(element, 0))


class Counter:
    """Counts round and round. LLVM would turn `step mod period` into a dozen instructions."""

    def __init__(self, name: str, start: int, period: int) -> None:
        self._i32, self._period = ir.IntegerType.get_signless(32), period
        self._held = registers(name, [], self._i32)
        memref.store(self._constant(start), self._held, [])

    def read(self) -> Index:
        return Index.of(arith.index_castui(ir.IndexType.get(), memref.load(self._held, [])))

    def advance(self) -> None:
        following = arith.addi(memref.load(self._held, []), self._constant(1))
        wraps = arith.cmpi(arith.CmpIPredicate.eq, following, self._constant(self._period))
        memref.store(arith.select(wraps, self._constant(0), following), self._held, [])

    def _constant(self, value: int) -> ir.Value:
        return arith.constant(self._i32, value)


def load(buffer: ir.Value, indices: Sequence[Index | int], length: int) -> ir.Value:
    """A run of elements that is aligned to its own size."""
    run = ir.VectorType.get([length], buffer.type.element_type)
    return vector.load(run, buffer, values(indices), alignment=size_in_bytes(run))


def store(run: ir.Value, buffer: ir.Value, indices: Sequence[Index | int]) -> None:
    vector.store(run, buffer, values(indices), alignment=size_in_bytes(run.type))


def accumulate(run: ir.Value, buffer: ir.Value, indices: Sequence[Index], adds: bool) -> None:
    """Stores a run, or adds it to the one that is there."""
    store(add(load(buffer, indices, *run.type.shape), run) if adds else run, buffer, indices)


def reshaped(run: ir.Value, *shape: int) -> ir.Value:
    return vector.shape_cast(ir.VectorType.get(shape, run.type.element_type), run)


def elements(run: ir.Value) -> list[ir.Value]:
    return list(vector.ToElementsOp(run).results)


def words(run: ir.Value) -> list[ir.Value]:
    """The 32-bit registers that hold it."""
    as_words = ir.VectorType.get(
        [size_in_bytes(run.type) // _WORD_BYTES], ir.IntegerType.get_signless(32)
    )
    return elements(vector.bitcast(as_words, run))


def shifted(low: ir.Value, high: ir.Value, skipped_bytes: Index) -> ir.Value:
    """16 of the 32 bytes. Registers cannot be indexed, so each bit picks between two of them."""
    both = [*words(low), *words(high)]
    for distance in (2, 1):
        is_set = compare(skipped_bytes // (distance * _WORD_BYTES) % 2, "eq", 1)
        both = [arith.select(is_set, b, a) for a, b in zip(both, both[distance:], strict=False)]
    bits = arith.index_castui(both[0].type, (skipped_bytes % _WORD_BYTES * 8).value())
    funnelled = [llvm.intr_fshr(b, a, bits) for a, b in itertools.pairwise(both)]
    return vector.bitcast(low.type, vector_of(funnelled))


def vector_of(numbers: Sequence[ir.Value]) -> ir.Value:
    return vector.from_elements(ir.VectorType.get([len(numbers)], numbers[0].type), numbers)


class Threads:
    """A workgroup's threads. `own` is the one that runs."""

    def __init__(self, count: int) -> None:
        bound = ir.IntegerAttr.get(ir.IndexType.get(), count)
        self.own = Index.of(gpu.thread_id("x", upper_bound=bound, loc=named("thread")))
        self.count = count

    @contextmanager
    def share(
        self, tasks: int, part: Index = ZERO, parts: int = 1, unroll: int | None = None
    ) -> Iterator[tuple[Index, Index]]:
        """A thread's turns in one part of some tasks, and its task in each."""
        turns = math.ceil(tasks / (parts * self.count))
        with loop("turn", 0, turns, unroll) as turn:
            turn += part * turns
            task = turn * self.count + self.own
            is_ragged = tasks != parts * turns * self.count
            with when(task, "ult", tasks) if is_ragged else nullcontext():
                yield turn, task
