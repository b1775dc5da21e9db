"""NVIDIA's instructions, as ops of the `nvgpu` dialect, which has no Python classes."""

from iree.compiler import ir
from iree.compiler.dialects import arith, nvvm, vector

from candidates import attributes
from candidates.recipes.emit import Place, values
from candidates.recipes.recipe import CHUNK_BYTES, MMA_COLUMNS, MMA_ROWS, SLICE_BYTES

_REGISTER_BITS = 32


def copy_async(source: Place, target: Place) -> None:
    """`cp.async` of one chunk. It bypasses L1, where nothing would be read twice."""
    (memory, offsets), (stage, indices) = source, target
    elements = CHUNK_BYTES * 8 // memory.type.element_type.width
    ir.Operation.create(
        "nvgpu.device_async_copy",
        [ir.Type.parse("!nvgpu.device.async.token")],
        [stage, *values(indices), memory, *values(offsets)],
        {
            "dstElements": ir.IntegerAttr.get(ir.IndexType.get(), elements),
            "bypassL1": attributes.flag(),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, len(indices), 1, len(offsets), 0]),
        },
    )


def load_matrices(place: Place, count: int, transpose: bool) -> ir.Value:
    """`ldmatrix`: eight threads name the rows of each matrix, and all get a register of each."""
    buffer, indices = place
    element = buffer.type.element_type
    return ir.Operation.create(
        "nvgpu.ldmatrix",
        [ir.VectorType.get([count, per_register(element)], element)],
        [buffer, *values(indices)],
        {
            "numTiles": ir.IntegerAttr.get(ir.IntegerType.get_signless(32), count),
            "transpose": ir.BoolAttr.get(transpose),
        },
    ).result


def multiply_add(rows: ir.Value, columns: ir.Value, sums: ir.Value) -> ir.Value:
    """`mma.sync`."""
    element = rows.type.element_type
    shape = MMA_ROWS, MMA_COLUMNS, SLICE_BYTES * 8 // element.width
    i64 = ir.IntegerType.get_signless(64)
    settings = {"mmaShape": ir.ArrayAttr.get([ir.IntegerAttr.get(i64, size) for size in shape])}
    if isinstance(element, ir.F32Type):
        settings["tf32Enabled"] = attributes.flag()
    operands = [rows, columns, sums]
    return ir.Operation.create("nvgpu.mma.sync", [sums.type], operands, settings).result


def rounded_to_tf32(fragment: ir.Value) -> ir.Value:
    """The tensor cores would cut the extra bits off, which makes every product too small."""
    rounded = [
        arith.bitcast(
            each.type, nvvm.ConvertFloatToTF32Op(each, rnd=nvvm.FPRoundingMode.RNA).result
        )
        for each in vector.ToElementsOp(fragment).results
    ]
    return vector.from_elements(fragment.type, rounded)


def per_register(element: ir.Type) -> int:
    return int(_REGISTER_BITS // element.width)
