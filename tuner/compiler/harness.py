"""Wraps a dispatch in a function that launches it on the caller's buffers, any number of times.

IREE's own dispatch benchmarks use one uninitialised buffer and return nothing, so they cannot
check a result. A plain call allocates its output, so it can be neither poisoned nor timed alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import arith

from candidates import mlir
from candidates.mlir.linalg_builder import copy_onto, private_function
from candidates.problem.recognition.products import is_strided_contraction
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.layout import laid_out
from tuner.compiler.toolchain import Toolchain
from tuner.failures import Failure
from tuner.program.ranges import Range

# The harness is already at this stage, so a trial repeats none of the front end's work.
STAGE = "executable-sources"
_AFFINITY = "stream.affinity.default"

# The spacing and comments of these templates are free. Any other edit changes every binary, and
# so orphans every stored win: see `layout`.
_RUN = """
util.func public @run(%launches: i32{parameters}) attributes {{iree.abi.stub}} {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.index_cast %launches : i32 to index
  {unwrap_buffers}
  {compute_operands}
  %device, %queue = hal.device.resolve on({affinity}) : !hal.device, i64{look_up_kernels}
  %commands = hal.command_buffer.create device(%device : !hal.device)
      mode("OneShot") categories(Dispatch) affinity(%queue) : !hal.command_buffer
  scf.for %launch = %zero to %count step %one {{{launch_kernels}
  }}
  hal.command_buffer.finalize<%commands : !hal.command_buffer>
  %now = util.null : !hal.fence
  %done = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  hal.device.queue.execute<%device : !hal.device> affinity(%queue)
      wait(%now) signal(%done) commands(%commands) flags("None")
  %forever = arith.constant -1 : i32
  %status = hal.fence.await until([%done]) timeout_millis(%forever) flags("None") : i32
  util.status.check_ok %status, "the kernel failed"
  util.return
}}"""
_LOOK_UP = """
  %x{i}, %y{i}, %z{i} = hal.executable.calculate_workgroups device(%device : !hal.device)
      target({entry}){workload} : index, index, index
  %executable{i} = hal.executable.lookup device(%device : !hal.device)
      executable({executable}) : !hal.executable
  %kernel{i} = hal.executable.lookup.function target(%executable{i} : !hal.executable)
      function({entry}) : i64"""
_LAUNCH = """
    hal.command_buffer.dispatch<%commands : !hal.command_buffer>
        target(%executable{i} : !hal.executable)[%kernel{i}] workgroups([%x{i}, %y{i}, %z{i}])
        {constants}bindings([{bindings}]) flags("None")
    hal.command_buffer.execution_barrier<%commands : !hal.command_buffer>
        source("Dispatch|CommandRetire") target("CommandIssue|Dispatch") flags("None")"""
_UNWRAP_BUFFER = """
  %buffer{i} = hal.buffer_view.buffer<%view{i} : !hal.buffer_view> : !hal.buffer
  %length{i} = hal.buffer.length<%buffer{i} : !hal.buffer> : index"""
_LOAD_SCRATCH = """
  %buffer{i} = util.global.load @scratch{i} : !hal.buffer
  %length{i} = hal.buffer.length<%buffer{i} : !hal.buffer> : index"""
_SCRATCH = """
util.global private @scratch{i} : !hal.buffer
util.initializer {{
  %device, %queue = hal.device.resolve on({affinity}) : !hal.device, i64
  %allocator = hal.device.allocator<%device : !hal.device> : !hal.allocator
  %type = hal.memory_type<"DeviceLocal"> : i32
  %usage = hal.buffer_usage<"DispatchStorage"> : i32
  %size = arith.constant {size} : index
  %buffer = hal.allocator.allocate<%allocator : !hal.allocator> affinity(%queue)
      type(%type) usage(%usage) : !hal.buffer{{%size}}
  util.global.store %buffer, @scratch{i} : !hal.buffer
  util.return
}}"""


@dataclass(frozen=True)
class Wiring:
    """How static dispatches that run in turn share the caller's buffers, and some of their own."""

    buffers: int  # of the caller. The harness's own come after them
    bindings: Sequence[Sequence[int]]  # for each dispatch, the buffer of each argument
    scratch_bytes: Sequence[int] = ()


def build_harness(
    program: str, toolchain: Toolchain, compiler: Compiler, wiring: Wiring | None = None
) -> str | Failure:
    """The harness of a standalone dispatch: `run(launches, its numbers, its buffers)`.

    With a `wiring`, the program holds several dispatches, and one launch runs them all.
    """
    if isinstance(ready := as_in_model(program, toolchain, compiler), Failure):
        return ready
    program, flags = ready
    lowered = compiler.run(program, [*toolchain.flags, *flags, f"--compile-to={STAGE}"])
    return lowered if isinstance(lowered, Failure) else _replace_callers(lowered, wiring)


def as_in_model(
    program: str, toolchain: Toolchain, compiler: Compiler
) -> tuple[str, list[str]] | Failure:
    """What to compile, and the flags to add, to give a standalone dispatch its model's kernel.

    One of IREE's global optimizations reaches into dispatches, and takes the steps out of a
    strided contraction. It spared this one in its model, where another op computes the input.
    """
    if not _has_strided_contraction(program):
        return program, []
    wrapped = compiler.run(program, [*toolchain.flags, "--compile-to=abi"])
    return wrapped if isinstance(wrapped, Failure) else (wrapped.decode(), ["--compile-from=flow"])


@mlir.context()
def _has_strided_contraction(program: str) -> bool:
    module = ir.Module.parse(program)
    return any(map(is_strided_contraction, mlir.nested_ops(module.operation, "linalg.generic")))


@mlir.context()
def _replace_callers(lowered: bytes, wiring: Wiring | None) -> str | Failure:
    module = ir.Module.parse(lowered)
    calls = list(mlir.nested_ops(module.operation, "stream.cmd.dispatch"))
    if len(calls) != (len(wiring.bindings) if wiring else 1):
        return Failure.of_compile("the dispatch does not compile to a single kernel")
    _unpack_results(module)
    buffers = len(calls[0].attributes["resource_accesses"])
    operands = _Operands(module, calls[0])
    affinity = module.operation.attributes[_AFFINITY]
    run = _run(calls, wiring or Wiring(buffers, [range(buffers)]), operands, affinity)
    kept = [op for op in mlir.ops_in(module.body) if op.name != "util.func"]
    parts = [mlir.text_of(op) for op in (*kept, *operands.functions)]
    header = f"module attributes {{{_AFFINITY} = {affinity}}} {{"
    return "\n".join([header, *parts, laid_out(run), "}\n"])


def _run(
    calls: Sequence[ir.Operation], wiring: Wiring, operands: "_Operands", affinity: ir.Attribute
) -> str:
    views = (f", %view{i}: !hal.buffer_view" for i in range(wiring.buffers))
    buffers, scratch = [_UNWRAP_BUFFER.format(i=i) for i in range(wiring.buffers)], ""
    for own, size in enumerate(wiring.scratch_bytes, wiring.buffers):
        buffers.append(_LOAD_SCRATCH.format(i=own))
        scratch += _SCRATCH.format(i=own, affinity=affinity, size=size)
    workload = f" workload([{operands.workload}])" if operands.workload else ""
    constants = f"constants([{operands.constants}]) " if operands.constants else ""
    look_ups, launches = [], []
    for position, (call, bound) in enumerate(zip(calls, wiring.bindings, strict=True)):
        i = position or ""  # the first kernel's values have no number
        entry = call.attributes["entry_points"][0]
        executable = ir.FlatSymbolRefAttr.get(entry.value[0])
        look_ups.append(_LOOK_UP.format(i=i, entry=entry, executable=executable, workload=workload))
        bindings = ", ".join(f"(%buffer{b} : !hal.buffer)[%zero, %length{b}]" for b in bound)
        launches.append(_LAUNCH.format(i=i, constants=constants, bindings=bindings))
    return scratch + _RUN.format(
        parameters="".join([*operands.parameters, *views]),
        unwrap_buffers="".join(buffers),
        compute_operands=operands.call,
        affinity=affinity,
        look_up_kernels="".join(look_ups),
        launch_kernels="".join(launches),
    )


class _Operands:
    """IREE's own code that packs a dispatch's numbers into its workload and its constants."""

    def __init__(self, module: ir.Module, call: ir.Operation) -> None:
        workload, constants = list(call.opview.workload), list(call.opview.uniform_operands)
        caller = next(op for op in mlir.ops_in(module.body) if op.name == "util.func")
        numbers = [a for a in mlir.body(caller).arguments if str(a.type) != "!hal.buffer_view"]
        self.parameters = [f", %number{i}: {number.type}" for i, number in enumerate(numbers)]
        names = [f"%operand{i}" for i in range(len(workload) + len(constants))]
        self.workload = ", ".join(names[: len(workload)])
        self.constants = ", ".join(names[len(workload) :])
        self.functions, self.call = [], ""
        if names:
            with ir.InsertionPoint(module.body):
                function = _computing(numbers, [*workload, *constants])
            given = ", ".join(f"%number{i}" for i in range(len(numbers)))
            signature = function.attributes["function_type"].value
            self.functions = [function]
            self.call = f"{', '.join(names)} = util.call @operands({given}) : {signature}"


def _computing(inputs: Sequence[ir.Value], outputs: Sequence[ir.Value]) -> ir.Operation:
    """A function with copies of the ops that lead from these values to those."""
    copies: dict[ir.Value, ir.Value] = {}

    def copied(value: ir.Value) -> ir.Value:
        if value not in copies:
            op = value.owner.operation
            if op.name == "hal.buffer_view.dim" or op.name.startswith("stream."):
                return arith.constant(value.type, 0)  # only an offset depends on these
            copy = copy_onto(op, list(map(copied, op.operands)))
            copies.update(zip(op.results, copy.results, strict=True))
        return copies[value]

    def body(*arguments: ir.Value) -> list[ir.Value]:
        copies.update(zip(inputs, arguments, strict=True))
        return list(map(copied, outputs))

    return private_function("operands", mlir.types_of(inputs), body)


def _unpack_results(module: ir.Module) -> None:
    """IREE packs several results into one buffer. The harness gives each a buffer of its own."""
    for binding in mlir.nested_ops(module.operation, "hal.interface.binding.subspan"):
        if Range.of(binding.operands[0]).most:
            with ir.InsertionPoint(binding):
                binding.operands[0] = arith.constant(ir.IndexType.get(), 0)
