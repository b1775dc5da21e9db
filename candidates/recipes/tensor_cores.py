"""NVIDIA's instructions. The `nvgpu` dialect has no Python classes, so its ops go by name."""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, llvm, nvvm, vector

from candidates.allowed import Precision
from candidates.mlir import attributes
from candidates.recipes.emit import Place, elements, reshaped, values, vector_of, words
from candidates.recipes.recipe import CHUNK_BYTES, MMA_COLUMNS, MMA_ROWS, SLICE_BYTES, Cache

_REGISTER_BITS = 32
_SIGNED = False, False
_PTX_TYPES = {
    "f32": nvvm.MMATypes.tf32,
    "i8": nvvm.MMATypes.s8,
    "f8E4M3FN": nvvm.MMATypes.e4m3,
    "f8E5M2": nvvm.MMATypes.e5m2,
}


def copy_async(
    source: Place, target: Place, size: int = CHUNK_BYTES, cache: Cache = Cache.l2
) -> None:
    """`cp.async` of so many bytes. Only a whole chunk can bypass L1."""
    (memory, offsets), (stage, indices) = source, target
    count = size * 8 // memory.type.element_type.width
    ir.Operation.create(
        "nvgpu.device_async_copy",
        [ir.Type.parse("!nvgpu.device.async.token")],
        [stage, *values(indices), memory, *values(offsets)],
        {
            "dstElements": ir.IntegerAttr.get(ir.IndexType.get(), count),
            **(
                {"bypassL1": attributes.flag()} if size == CHUNK_BYTES and cache is Cache.l2 else {}
            ),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, len(indices), 1, len(offsets), 0]),
        },
    )


def load_matrices(place: Place, count: int, transpose: bool, element: ir.Type) -> ir.Value:
    """`ldmatrix`: eight threads name the rows of each matrix, and all get a register of each.

    It moves pairs of 16-bit values, whatever they stand for.
    """
    buffer, indices = place
    pairs = ir.Operation.create(
        "nvgpu.ldmatrix",
        [ir.VectorType.get([count, 2], buffer.type.element_type)],
        [buffer, *values(indices)],
        {"numTiles": _integer(32, count), "transpose": ir.BoolAttr.get(transpose)},
    ).result
    wanted = ir.VectorType.get([count * per_register(element)], element)
    return vector.bitcast(wanted, reshaped(pairs, 2 * count))


def multiply_add(
    rows: ir.Value,
    columns: ir.Value,
    sums: ir.Value,
    precision: Precision,
    unsigned: Sequence[bool] = _SIGNED,
) -> ir.Value:
    """`mma.sync`, on a thread's own part of each matrix."""
    if rows.type.element_type.width == 8:
        return _multiply_add_words(rows, columns, sums, unsigned)
    if precision is Precision.native:
        operands = [reshaped(each, each.type.shape[0] // 2, 2) for each in (rows, columns, sums)]
        shape = ir.ArrayAttr.get([_integer(64, size) for size in _shape(rows)])
        op = ir.Operation.create(
            "nvgpu.mma.sync", [operands[2].type], operands, {"mmaShape": shape}
        )
        return reshaped(op.result, *sums.type.shape)
    big_rows, big_columns = _rounded_to_tf32(rows), _rounded_to_tf32(columns)
    if precision is Precision.tf32x3:  # what rounding lost is multiplied too, and added first
        sums = _multiply_add_words(arith.subf(rows, big_rows), big_columns, sums)
        sums = _multiply_add_words(big_rows, arith.subf(columns, big_columns), sums)
    return _multiply_add_words(big_rows, big_columns, sums)


def per_register(element: ir.Type) -> int:
    return int(_REGISTER_BITS // element.width)


def _multiply_add_words(
    rows: ir.Value, columns: ir.Value, sums: ir.Value, unsigned: Sequence[bool] = _SIGNED
) -> ir.Value:
    """For the types whose operands are plain registers. IREE cannot lower their `nvgpu` form."""
    total, c = sums.type.element_type, elements(sums)
    wraps = nvvm.MMAIntOverflow.wrapped if isinstance(total, ir.IntegerType) else None
    a_type, b_type = (
        nvvm.MMATypes.u8 if is_unsigned else _PTX_TYPES[str(each.type.element_type)]
        for each, is_unsigned in zip((rows, columns), unsigned, strict=True)
    )
    result = nvvm.MmaOp(
        llvm.StructType.get_literal([total] * len(c)),
        attributes.mma_shape(*_shape(rows)),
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
    bits = (nvvm.ConvertFloatToTF32Op(each, rnd=nearest).result for each in elements(fragment))
    return vector_of([arith.bitcast(ir.F32Type.get(), each) for each in bits])


def _shape(fragment: ir.Value) -> tuple[int, int, int]:
    return MMA_ROWS, MMA_COLUMNS, SLICE_BYTES * 8 // fragment.type.element_type.width


def _integer(width: int, value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(width), value)
