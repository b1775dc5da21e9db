import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.mlir import opaque


@pytest.fixture(autouse=True)
def _context():
    with mlir.context():
        yield


@pytest.mark.parametrize(
    ("read", "text", "parts"),
    [
        (opaque.int_assumption, "#util.int.assumption<>", (None, None, None)),
        (opaque.int_assumption, "#util.int.assumption<udiv = 4, umin = 0>", (0, None, 4)),
        (opaque.parameter_name, '#flow.parameter.named<"a"::"b>, c"> : f32', ("a", "b>, c")),
        (opaque.parameter_name, '#stream.parameter.named<"b", {c}> : f32', ("", "b")),
        (opaque.parameter_name, "dense<1> : tensor<2xi8>", None),
        (lambda a: len(opaque.target_configuration(a)), '#hal.executable.target<"a", "b">', 0),
        (lambda a: len(opaque.target_configuration(a)), '#hal.executable.target<"{", "b", {c}>', 1),
    ],
)
def test_an_attribute_is_read_from_the_way_it_prints(read, text, parts):
    assert read(ir.Attribute.parse(text)) == parts


@pytest.mark.parametrize(
    ("read", "printed"),
    [
        (opaque.int_assumption, "#util.int.assumption<min = 1>"),
        (opaque.int_assumption, "#util.int.assumption<umin = 1, smax = 2>"),
        (opaque.parameter_name, "#io.parameter.named<key = weights>"),
        (opaque.target_configuration, '#hal.executable.target<backend = "cuda">'),
        (opaque.dispatch_tensor, "!iree_tensor_ext.dispatch.tensor<tensor<4xf32>, readonly>"),
        (opaque.executable_name, "hal.executable <name = a> {}"),
    ],
)
def test_what_a_later_iree_prints_otherwise_is_an_error(read, printed):
    with pytest.raises(opaque.UnknownSyntaxError, match="cannot read"):
        read(printed)
