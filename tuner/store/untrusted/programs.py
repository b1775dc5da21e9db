"""Holds stored IR and configs to what only describes a computation.

IR names a file, a linker or a pass only in a string, and reaches them only through HAL's and
other such dialects. Both are ruled out, so that neither rule has to be perfect.
"""

import re
from collections.abc import Iterator

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from candidates import mlir

_COMPUTING = {"affine", "arith", "complex", "linalg", "math", "scf", "tensor"}
_COMPUTING |= {"iree_encoding", "iree_linalg_ext", "iree_tensor_ext"}
_CONFIGURING = {"gpu", "iree_codegen", "iree_cpu", "iree_gpu"}
_CALLING = {"arith.constant", "flow.dispatch", "func.return", "util.assume.int"}
_OTHER_OPS = _CALLING | {
    "builtin.module",
    "flow.dispatch.tie_shape",
    "flow.executable",
    "flow.executable.export",
    "flow.executable_end",
    "flow.return",
    "func.func",
    "util.optimization_barrier",
}
_OTHER_ATTRIBUTES = {"util.int.assumption"}
_PLAIN_STRING = re.compile(r"\w*|preserve-sign|amdgpu-waves-per-eu", re.ASCII)
# A string, or the name of a dialect's attribute or type. `%0#1` is a value.
_TOKEN = re.compile(r'"(?P<string>(?:\\.|[^"\\])*)"|[#!](?P<name>[A-Za-z_][\w$.]*)')


@mlir.context()
def why_unsafe_dispatch(text: str) -> str | None:
    """Of a program that should hold one dispatch and its caller."""
    if refusal := why_unsafe_ir(text):
        return refusal
    module = ir.Module.parse(text)
    parts = mlir.ops_in(module.body)
    if [part.name for part in parts] != ["flow.executable", "func.func"]:
        return "its IR is not one dispatch"
    # IREE runs, while it compiles, whatever it can compute from constants.
    for op in mlir.nested_ops(parts[1]):
        is_data = op.name == "arith.constant" and isinstance(op.result.type, ir.ShapedType)
        if op.name not in _CALLING or is_data:
            return "its IR does more than call a dispatch"
    return None


@mlir.context()
def why_unsafe_ir(text: str) -> str | None:
    try:
        module = ir.Module.parse(text)
    except ir.MLIRError:
        return "its IR cannot be read"
    names = {"builtin.module", *(op.name for op in mlir.nested_ops(module.operation))}
    others = [name for name in sorted(names - _OTHER_OPS) if _dialect(name) not in _COMPUTING]
    # The generic form spells out every attribute and symbol, and quotes each op's name.
    printed = module.operation.get_asm(print_generic_op_form=True, use_local_scope=True)
    return _refusal("its IR", next(iter([*others, *_unknown(printed, names)]), None))


@mlir.context()
def why_unsafe_config(text: str) -> str | None:
    try:
        config = ir.Attribute.parse(text)
    except ir.MLIRError:
        return "its config cannot be read"
    if not iree_codegen.CompilationInfoAttr.isinstance(config):
        return "its config is no compilation_info"
    return _refusal("its config", next(_unknown(str(config), set()), None))


def _unknown(printed: str, op_names: set[str]) -> Iterator[str]:
    for token in _TOKEN.finditer(printed):
        if name := token["name"]:
            if name not in _OTHER_ATTRIBUTES and _dialect(name) not in _COMPUTING | _CONFIGURING:
                yield token[0]
        elif not (token["string"] in op_names or _PLAIN_STRING.fullmatch(token["string"])):
            yield token[0]


def _dialect(name: str) -> str:
    return name.partition(".")[0]


def _refusal(where: str, found: str | None) -> str | None:
    return found and f"{where} holds {found[:80]}, which is not known to be harmless"
