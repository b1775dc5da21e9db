"""Has IREE show which dispatches each entry takes, and compiles those as the model has them."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.spec.library.probing import Marks, probe_of, read_marks
from candidates.spec.library.summary import Summary
from tuner.compiler.applied_configs import Configured, configure_executable
from tuner.compiler.kernels import KernelBuilder
from tuner.extraction.stages import ELIDING_WEIGHTS
from tuner.failures import Failure
from tuner.program.dispatch import Found, Inventory, Model
from tuner.program.source import Source
from tuner.specs.file import SpecDiagnostic
from tuner.validation.builds import first_culprit
from tuner.workspace.front_end import FrontEnd

_CONFIGURING = "--compile-from=executable-sources", "--compile-to=executable-configurations"


@dataclass(frozen=True, eq=False)
class Executable:
    name: str
    text: str
    dispatch: Found | None  # None for what IREE adds to a shape, such as its padding


@dataclass(frozen=True)
class Hit:
    """An executable that some entry matches."""

    executable: Executable
    marks: Marks
    built: Configured | Failure | None = None  # None if it was not compiled


@dataclass
class Reach:
    hits: list[Hit] = field(default_factory=list)
    rewrite_marks: list[Marks] = field(default_factory=list)  # for each input
    rewritten: set[Found] = field(default_factory=set)
    # Entries that stop IREE before any kernel is compiled, by their position.
    fatal: dict[int, str] = field(default_factory=dict)
    diagnostic: SpecDiagnostic | None = None
    summaries: Sequence[Summary] = ()

    def entries_on(self, dispatch: Found) -> list[Summary]:
        own = (hit for hit in self.hits if hit.executable.dispatch is dispatch)
        positions = {position for hit in own for position in hit.marks.applied}
        return [self.summaries[position] for position in sorted(positions)]

    def covers(self, dispatch: Found) -> bool:
        return dispatch in self.rewritten or bool(self.entries_on(dispatch))


def trace(
    spec: str,
    summaries: Sequence[Summary],
    inventory: Inventory,
    builder: KernelBuilder,
    front_end: FrontEnd,
    jobs: int,
) -> Reach:
    """A rewritten dispatch's own entry counts as applied: it serves builds without the rewrites."""
    with ThreadPoolExecutor(jobs) as pool, ThreadPoolExecutor(max(jobs // 2, 1)) as beside:
        try:
            tracer = _Tracer(spec, summaries, inventory, builder, pool)
            rewriting = functools.partial(tracer.trace_rewrites, front_end)
            has_rewrites = any(summary.is_rewrite for summary in summaries)
            pieces = beside.map(rewriting, inventory.models if has_rewrites else ())
            plain = pool.map(tracer.executables_of, inventory.models)
            for executables in plain, pieces:
                tracer.trace_configs([*itertools.chain(*executables)])
        except BaseException:
            builder.compiler.close()  # or the pools would wait for the other compiles
            raise
    return tracer.reach


class _Tracer:
    def __init__(
        self,
        spec: str,
        summaries: Sequence[Summary],
        inventory: Inventory,
        builder: KernelBuilder,
        pool: Executor,
    ) -> None:
        self._spec, self._summaries, self._builder, self._pool = spec, summaries, builder, pool
        self._found = [*inventory.tunable, *inventory.skipped]
        self.reach = Reach(summaries=summaries)

    def executables_of(self, model: Model) -> list[Executable]:
        return _executables(model.source, model.executables(), self._found)

    def trace_configs(self, executables: Sequence[Executable]) -> None:
        if not executables:
            return
        output = self._probe(_joined(executables), _CONFIGURING, are_rewrites=False)
        marks = _marks_by_executable(output) if output else {}
        hits = [Hit(executables[at], own) for at, own in marks.items() if own.matched]
        # What is fatal fails every compile, through no fault of the entries that it reaches.
        self.reach.hits += hits if self.reach.fatal else self._pool.map(self._build, hits)

    def trace_rewrites(self, front_end: FrontEnd, model: Model) -> list[Executable]:
        """Returns the pieces that the rewrites make of this input."""
        source, flags = model.source, ("--compile-to=preprocessing", *ELIDING_WEIGHTS)
        marks = _marks_in(self._probe(source.program, flags, are_rewrites=True))
        self.reach.rewrite_marks.append(marks)
        if not marks.applied:
            return []
        try:
            after = front_end.read(source, self._spec)
        except UntunableError as error:
            self.reach.fatal |= dict.fromkeys(marks.applied, str(error))
            return []
        own = [found for found in self._found if found.executables_in(source)]
        old, new = ({found.ir for found in side} for side in (own, after.found))
        self.reach.rewritten |= {found for found in own if found.ir not in new}
        pieces = [found for found in after.found if found.ir not in old]
        executables = _executables(source, after.executables(), pieces)
        return [executable for executable in executables if executable.dispatch]

    def _build(self, hit: Hit) -> Hit:
        built = configure_executable(self._builder, hit.executable.text, self._spec)
        return replace(hit, built=built)

    def _probe(self, program: Path | str, flags: Sequence[str], are_rewrites: bool) -> bytes:
        """What IREE makes of a program under the probe, less the entries that stop it."""
        builder = replace(self._builder, timeout_s=None)

        @functools.cache
        def run(positions: tuple[int, ...]) -> bytes | Failure:
            return builder.compile(program, probe_of(self._spec, positions), flags)

        tried = tuple(own.position for own in self._summaries if own.is_rewrite == are_rewrites)
        while isinstance(output := run(tried), Failure):
            if isinstance(failure := run(()), Failure):
                cause = f"IREE fails on it even without its entries ({failure})"
                self.reach.diagnostic = SpecDiagnostic(None, cause, "Correct its entry point.")
                return b""
            culprit = first_culprit(tried, lambda some: isinstance(run(some), Failure))
            own = run(tried[: tried.index(culprit) + 1])
            self.reach.fatal[culprit] = f"its matcher stops IREE ({own!s})"
            tried = tuple(position for position in tried if position != culprit)
        return output


def _executables(
    source: Source, texts: Mapping[str, str], found: Iterable[Found]
) -> list[Executable]:
    owners = {name: dispatch for dispatch in found for name in dispatch.executables_in(source)}
    return [
        Executable(owner.name, text, owner)
        if (owner := owners.get(name))
        else Executable(f"{source.name}:{name}", text, None)
        for name, text in texts.items()
    ]


@mlir.context()
def _joined(executables: Sequence[Executable]) -> str:
    """One compile for all is many times quicker. Each is named after its position."""
    parts = []
    for position, executable in enumerate(executables):
        module = ir.Module.parse(executable.text)
        op = next(mlir.nested_ops(module.operation, "hal.executable"))
        ir.SymbolTable.set_symbol_name(op, f"_{position}")
        parts.append(mlir.text_of(op))
    return "\n".join(parts)


@mlir.context()
def _marks_by_executable(output: bytes) -> dict[int, Marks]:
    module = ir.Module.parse(output)
    return {
        int(mlir.symbol_name(op)[1:]): read_marks(op)
        for op in mlir.nested_ops(module.operation, "hal.executable")
    }


@mlir.context()
def _marks_in(output: bytes) -> Marks:
    module = ir.Module.parse(output)
    return read_marks(module.operation)
