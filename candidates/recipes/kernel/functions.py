"""The functions that replace one workgroup's op. Each takes the op's operands, as tiles.

A main loop leaves its accumulator in shared memory, as a matrix, so that any epilogue can read it
in whole rows.
"""

from collections.abc import Callable, Sequence

from iree.compiler import ir
from iree.compiler.dialects import tensor
from iree.compiler.passmanager import PassManager

from candidates.mlir.linalg_builder import add, generic, private_function, sizes_of, tensor_type
from candidates.recipes.geometry.attention import AttentionGeometry
from candidates.recipes.geometry.product import ProductGeometry
from candidates.recipes.kernel.emit import widened
from candidates.recipes.kernel.shared_memory import as_tensor

MainLoop = Callable[[Sequence[ir.Value], ir.Value], ir.Value]


def product_function(name: str, geometry: ProductGeometry, multiply: MainLoop) -> ir.Operation:
    """`multiply` takes the inputs, and the tile that the sum starts from."""
    sources = sorted(geometry.inputs, key=lambda source: source.position)
    inputs = [_tile_type(len(source.axis_strides), source.element_type) for source in sources]
    ragged = [source.ragged_axis for source in sources]
    shape = [-1 if axis in ragged else size for axis, size in enumerate(geometry.result_tile)]

    def body(lhs: ir.Value, rhs: ir.Value, start: ir.Value) -> list[ir.Value]:
        """The addition fuses into the dispatch's epilogue, and is one where there is none."""
        matrix, loops = multiply([lhs, rhs], start), [range(len(shape))] * 3
        strides = [
            rows * matrix.type.shape[1] + columns for _, rows, columns in geometry.result_axes
        ]
        addends = [start, as_tensor(matrix, start, strides)]
        empty = tensor.empty(sizes_of(start), start.type.element_type)
        return [generic(addends, empty, loops, lambda a, b, _: add(a, b))]

    result = tensor_type(shape, ir.Type.parse(geometry.accumulator_type))
    return _simplified(private_function(name, [*inputs, result], body))


def attention_function(name: str, geometry: AttentionGeometry, attend: MainLoop) -> ir.Operation:
    """`attend` takes the inputs and the scale. Each row of its matrix ends with the row's sum."""
    operands = filter(None, (geometry.query, geometry.key, geometry.value, geometry.mask))
    inputs = [_tile_type(len(operand.loops), operand.element_type) for operand in operands]
    inputs.insert(3, ir.Type.parse(geometry.scale_type))
    sizes = list(geometry.workgroup_tile)
    if geometry.is_ragged:
        sizes[geometry.rows[0][0]] = -1
    results = geometry.result_loops, geometry.row_loops, geometry.row_loops
    inputs += [tensor_type([sizes[i] for i in loops], ir.F32Type.get()) for loops in results]

    def body(*arguments: ir.Value) -> list[ir.Value]:
        query, key, value, scale, *mask, outputs, maxima, sums = arguments
        matrix = attend([query, key, value, *mask], widened(scale))
        strides = {loop: step * matrix.type.shape[1] for loop, step in geometry.row_steps.items()}
        by_axis = [[strides.get(loop, 1) for loop in loops] for loops in results]
        return [
            as_tensor(matrix, outputs, by_axis[0]),
            maxima,  # which nothing reads
            as_tensor(matrix, sums, by_axis[2], first=geometry.value_size),
        ]

    return _simplified(private_function(name, inputs, body))


def _tile_type(rank: int, element_type: str) -> ir.Type:
    return tensor_type([-1] * rank, ir.Type.parse(element_type))


def _simplified(function: ir.Operation) -> ir.Operation:
    """Gathers the constants at the top, which shortens the text."""
    PassManager.parse("any(canonicalize, cse)").run(function)
    return function
