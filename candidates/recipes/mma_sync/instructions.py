"""NVIDIA's instructions. The `nvgpu` dialect has no Python classes, so its ops go by name."""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, llvm, nvvm, vector

from candidates.allowed import Precision
from candidates.mlir import attributes
from candidates.recipes.geometry import CHUNK_BYTES
from candidates.recipes.kernel.emit import Address, elements, reshaped, values, vector_of, words
from candidates.recipes.mma_sync.tensor_cores import (
    MMA_COLUMNS,
    MMA_ROWS,
    TENSOR_CORES,
    Cache,
    TensorCore,
)

_REGISTER_BITS = 32
_SIGNED = False, False


def copy_async(
    source: Address, target: Address, size: int = CHUNK_BYTES, cache: Cache = Cache.l2
) -> None:
    """`cp.async` of so many bytes. Only a whole chunk can bypass L1."""
    (memory, offsets), (stage, indices) = source, target
    count = size * 8 // memory.type.element_type.width
    bypasses_l1 = size == CHUNK_BYTES and cache is Cache.l2
    ir.Operation.create(
        "nvgpu.device_async_copy",
        [ir.Type.parse("!nvgpu.device.async.token")],
        [stage, *values(indices), memory, *values(offsets)],
        {
            "dstElements": ir.IntegerAttr.get(ir.IndexType.get(), count),
            **({"bypassL1": attributes.flag()} if bypasses_l1 else {}),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, len(indices), 1, len(offsets), 0]),
        },
    )


def load_matrices(place: Address, count: int, transpose: bool, element: ir.Type) -> ir.Value:
    """`ldmatrix`: eight threads name the rows of each matrix, and all get a register of each.

    It moves pairs of 16-bit values, whatever they stand for.
    """
    buffer, indices = place
    pairs = ir.Operation.create(
        "nvgpu.ldmatrix",
        [ir.VectorType.get([count, 2], buffer.type.element_type)],
        [buffer, *values(indices)],
        {"numTiles": attributes.integer(count, 32), "transpose": ir.BoolAttr.get(transpose)},
    ).result
    wanted = ir.VectorType.get([count * per_register(element)], element)
    return vector.bitcast(wanted, reshaped(pairs, 2 * count))


def multiply_add(
    rows: ir.Value,
    columns: ir.Value,
    accumulator: ir.Value,
    precision: Precision = Precision.native,
    unsigned: Sequence[bool] = _SIGNED,
) -> ir.Value:
    """`mma.sync`, on a thread's own part of each matrix."""
    if rows.type.element_type.width == 8:
        return _multiply_add_words(rows, columns, accumulator, unsigned)
    if precision is Precision.native:
        operands = [
            reshaped(part, part.type.shape[0] // 2, 2) for part in (rows, columns, accumulator)
        ]
        shape = ir.ArrayAttr.get([attributes.integer(size) for size in _shape(rows)])
        op = ir.Operation.create(
            "nvgpu.mma.sync", [operands[2].type], operands, {"mmaShape": shape}
        )
        return reshaped(op.result, *accumulator.type.shape)
    big_rows, big_columns = _rounded_to_tf32(rows), _rounded_to_tf32(columns)
    if precision is Precision.tf32x3:  # what rounding lost is multiplied too, and added first
        accumulator = _multiply_add_words(arith.subf(rows, big_rows), big_columns, accumulator)
        accumulator = _multiply_add_words(big_rows, arith.subf(columns, big_columns), accumulator)
    return _multiply_add_words(big_rows, big_columns, accumulator)


def per_register(element: ir.Type) -> int:
    return int(_REGISTER_BITS // element.width)


def _multiply_add_words(
    rows: ir.Value, columns: ir.Value, accumulator: ir.Value, unsigned: Sequence[bool] = _SIGNED
) -> ir.Value:
    """For the types whose operands are plain registers. IREE cannot lower their `nvgpu` form."""
    total, c = accumulator.type.element_type, elements(accumulator)
    wraps = nvvm.MMAIntOverflow.wrapped if isinstance(total, ir.IntegerType) else None
    a_type, b_type = (
        nvvm.MMATypes["u8" if is_unsigned else _core(fragment).ptx_type]
        for fragment, is_unsigned in zip((rows, columns), unsigned, strict=True)
    )
    result = nvvm.MmaOp(
        llvm.StructType.get_literal([total] * len(c)),
        attributes.parsed("nvvm.shape", *map("{} = {}".format, "mnk", _shape(rows))),
        nvvm.MMALayout.row,
        nvvm.MMALayout.col,
        words(rows),
        words(columns),
        c,
        intOverflowBehavior=wraps,
        multiplicandAPtxType=a_type,
        multiplicandBPtxType=b_type,
    ).result
    return vector_of([llvm.extractvalue(total, result, [position]) for position in range(len(c))])


def _rounded_to_tf32(fragment: ir.Value) -> ir.Value:
    """The tensor cores would cut the extra bits off, which makes every product too small."""
    nearest = nvvm.FPRoundingMode.RNA
    rounded = (nvvm.ConvertFloatToTF32Op(value, rnd=nearest).result for value in elements(fragment))
    return vector_of([arith.bitcast(ir.F32Type.get(), word) for word in rounded])


def _shape(fragment: ir.Value) -> tuple[int, int, int]:
    return MMA_ROWS, MMA_COLUMNS, _core(fragment).k


def _core(fragment: ir.Value) -> TensorCore:
    return TENSOR_CORES[str(fragment.type.element_type)]
