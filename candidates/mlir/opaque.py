"""Reads what the bindings have no class for, from the way it prints.

Another release of IREE may print it otherwise. That raises, so that nothing is misread in silence.
"""

import re

from iree.compiler import ir

DISPATCH_TENSOR = "!iree_tensor_ext.dispatch.tensor"
STRING = r'"(?:[^"\\]|\\.)*"'


class UnknownSyntaxError(RuntimeError):
    pass


def dispatch_tensor(dispatch_type: ir.Type) -> tuple[str, ir.Type]:
    """Its access, and the type that it holds."""
    access, bound = _parts(rf"{DISPATCH_TENSOR}<(\w+):(.+)>", dispatch_type)
    return access, ir.Type.parse(bound)


def int_assumption(assumption: ir.Attribute) -> tuple[int | None, ...]:
    """Its minimum, maximum and divisor."""
    bounds = "".join(rf"(?:{name} = (\d+)(?:, )?)?" for name in ("umin", "umax", "udiv"))
    parts = _parts(rf"#util\.int\.assumption<{bounds}>", assumption)
    return tuple(int(part) if part else None for part in parts)


def target_configuration(executable_target: ir.Attribute) -> ir.DictAttr:
    pattern = rf"#hal\.executable\.target<{STRING}, {STRING}(?:, (\{{.*\}}))?>"
    (configuration,) = _parts(pattern, executable_target)
    return ir.DictAttr(ir.Attribute.parse(configuration or "{}"))


def parameter_name(initial_value: ir.Attribute) -> tuple[str, str] | None:
    """Its scope and key, or None if it is no parameter."""
    if not re.match(r"#\w+\.parameter\b", str(initial_value)):
        return None
    pattern = rf"#\w+\.parameter\.named<(?:({STRING})::)?({STRING})[,>].*"
    scope, key = (ir.Attribute.parse(part or '""').value for part in _parts(pattern, initial_value))
    return scope, key


def executable_name(dump: str) -> str:
    """Parsing each of a model's dumped executables for its name would take seconds."""
    (symbol,) = _parts(rf"(?:.*\n)*?hal\.executable (?:\w+ )?(@(?:{STRING}|\S+)) (?s:.*)", dump)
    return str(ir.Attribute.parse(symbol).value)


def _parts(pattern: str, printed: object) -> tuple[str, ...]:
    """An optional part that is absent is empty."""
    if not (found := re.fullmatch(pattern, str(printed))):
        raise UnknownSyntaxError(f"iree-tune cannot read this IREE's {str(printed)[:200]}")
    return found.groups("")
