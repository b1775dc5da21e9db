"""What a spec's rewrites do to the dispatches of an input, as IREE's own front end tells."""

import functools
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from candidates.errors import UntunableError
from candidates.problem import PartialSum
from candidates.problem.recognition import PRODUCTS
from candidates.rewrites.method import Rewrite
from candidates.rewrites.preprocessing import replacements_in, with_rewrites
from candidates.spec.writer import render_spec
from candidates.target import GpuTarget
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.extraction.problems import read_partial_sum
from tuner.extraction.reading import read_flow
from tuner.extraction.stages import ELIDING_WEIGHTS, Stages
from tuner.extraction.survey import CallOptions
from tuner.failures import Failure
from tuner.program.dispatch import Dispatch, Found, Skipped
from tuner.program.source import Source
from tuner.workspace.plan import Plan

_PREPROCESSED = "--compile-to=preprocessing", *ELIDING_WEIGHTS


@dataclass(frozen=True)
class Formed:
    """The dispatches that IREE forms of an input."""

    found: Sequence[Found]
    executables: Callable[[], Mapping[str, str]]


@dataclass(frozen=True)
class Change:
    """A dispatch whose calls change in number is among both the gone and the new."""

    source: Source
    gone: Sequence[Found]
    new: Sequence[Found]
    after: Sequence[Found]  # all of them, under the names that they have with the rewrites
    # Finds the pieces that IREE may have run while compiling, as it does those of constants.
    hoisted: Callable[[], Sequence[Found]]

    def removes(self, dispatch: Found) -> bool:
        return any(found.ir == dispatch.ir for found in self.gone)

    def harm(self, pieces: Mapping[Dispatch, Sequence[Found]]) -> str | None:
        """What it does beside turning each of those dispatches into its pieces."""
        old = {whole.ir for whole in pieces}
        new = {piece.ir for own in pieces.values() for piece in own}
        if other := next((found for found in self.gone if found.ir not in old), None):
            return f"in {self.source.name}, it would also change {other.name}"
        is_left = any(found.ir in old for found in self.after)
        if is_left or any(found.ir not in new for found in self.new):
            return f"in {self.source.name}, IREE cuts it into other pieces"
        return None


class FrontEnd:
    """Any thread may call it. It raises `UntunableError` where IREE refuses."""

    def __init__(self, plan: Plan, compiler: Compiler) -> None:
        self._plan, self._compiler = plan, compiler
        self.preprocessed = functools.cache(self._preprocess)
        self.read = functools.cache(functools.partial(self._read, plan.call))
        self._hoistable = functools.cache(self._find_hoistable)

    def rewritten(self, source: Source, rewrites: Sequence[Rewrite]) -> Change:
        return self.change(source, with_rewrites(render_spec([]), rewrites))

    def change(self, source: Source, spec: str) -> Change:
        after, before = self.read(source, spec).found, self.read(source, None).found
        hoisted = functools.partial(self._hoistable, spec)
        gone, new = _missing_from(after, before), _missing_from(before, after)
        return Change(source, gone, new, after, hoisted)

    def tunable(self, piece: Found) -> Found:
        """A sum over parts runs across rows, and has a space only as a piece of a split."""
        is_sum = isinstance(piece, Skipped) and piece.kind == PartialSum.kind and piece.cases
        if not (is_sum and isinstance(self._plan.target, GpuTarget)):
            return piece
        problem = read_partial_sum(piece.ir, Stages(self._plan.toolchain, self._compiler))
        known = {name: getattr(piece, name) for name in Found.__annotations__}
        return replace(Dispatch(**known, problem=problem), description=problem.description)

    def _preprocess(self, source: Source) -> str:
        """The program as a rewrite's matcher sees it."""
        output = self._compiler.run(source.program, [*self._plan.toolchain.flags, *_PREPROCESSED])
        if isinstance(output, Failure):
            raise UntunableError(f"IREE cannot preprocess {source.name} ({output})")
        return output.decode()

    def _find_hoistable(self, spec: str) -> Sequence[Found]:
        source = Source("the spec's rewrites", replacements_in(spec))
        found = self._read(CallOptions(), source, None).found
        return [replace(piece, calls=0, sites=()) for piece in found if piece.kind not in PRODUCTS]

    def _read(self, request: CallOptions, source: Source, spec: str | None) -> Formed:
        plan, toolchain = self._plan, self._plan.toolchain
        stages = Stages(toolchain, self._compiler)
        with tempfile.TemporaryDirectory(dir=plan.scratch) as folder:
            file, flags = Path(folder, "spec.mlir"), toolchain.user_flags
            if spec is not None:
                file.write_text(spec, encoding="utf-8")
                flags = (*flags, *toolchain.spec_flags(file, has_rewrites=True))
            try:
                flow = replace(stages, toolchain=Toolchain(toolchain.target, flags)).flow(source)
            except InputError as error:
                raise UntunableError(str(error)) from error
        executables = functools.cache(functools.partial(stages.executables, flow.value))
        reading = read_flow(source, flow.value, executables, stages, plan.target, request)
        return Formed(reading.found, executables)


def _missing_from(others: Sequence[Found], found: Sequence[Found]) -> list[Found]:
    theirs, ours = _calls(others), _calls(found)
    return [
        dispatch
        for dispatch in found
        if theirs.get(_identity(dispatch)) != ours[_identity(dispatch)]
    ]


def _calls(found: Sequence[Found]) -> Counter[str]:
    """A dispatch outside the chosen entry point is there too, with no calls."""
    calls = Counter[str]()
    for dispatch in found:
        calls[_identity(dispatch)] += dispatch.calls
    return calls


def _identity(found: Found) -> str:
    """Names shift with a rewrite. A dispatch that cannot be cut out is known only by its kind."""
    return found.ir or found.kind
