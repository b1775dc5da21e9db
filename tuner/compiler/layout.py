"""Puts each op of the harness's host code at a fixed line and column, however it was written.

A binary's source map holds those positions, and a stored win is reused only if it still compiles
to a binary with the stored digest. So the numbers here are part of the store's format.
"""

import re

_COMMENT = re.compile(r"//.*")
_OP = re.compile(r"(?<!\S)(?:%\w+(?:, %\w+)* = )?(?P<name>(?:arith|hal|scf|util)\.[\w.]+)")

# An op is indented by 2 and takes one line, unless it is listed.
_INDENTS = {
    "util.func": 0,
    "util.global": 0,
    "util.initializer": 0,
    "hal.command_buffer.dispatch": 4,
    "hal.command_buffer.execution_barrier": 4,
}
_LINES = {
    "arith.index_cast": 2,
    "hal.allocator.allocate": 2,
    "hal.command_buffer.create": 2,
    "hal.command_buffer.dispatch": 3,
    "hal.command_buffer.execution_barrier": 2,
    "hal.device.queue.execute": 2,
    "hal.executable.calculate_workgroups": 2,
    "hal.executable.lookup": 2,
    "hal.executable.lookup.function": 2,
    "util.return": 2,
}
_BLANK_LINE_BETWEEN = {
    ("hal.buffer.length", "hal.device.resolve"),
    ("hal.command_buffer.execution_barrier", "hal.command_buffer.finalize"),
}


def laid_out(code: str) -> str:
    """The same ops. A column follows the names of the op's results, so those are fixed too."""
    code = " ".join(_COMMENT.sub("", code).split()).replace("( ", "(")
    ops = list(_OP.finditer(code))
    text = "\n"
    for op, following in zip(ops, [*ops[1:], None], strict=True):
        name = op["name"]
        text += " " * _INDENTS.get(name, 2) + code[op.start() : following and following.start()]
        text += "\n" * _LINES.get(name, 1)
        if following and (name, following["name"]) in _BLANK_LINE_BETWEEN:
            text += "\n"
    return text
