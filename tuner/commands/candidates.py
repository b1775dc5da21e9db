"""Tries a space's candidates without a device: writes their specs, and compiles them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from candidates.space import Candidate
from candidates.spec.writer import SpecEntry, render_spec
from tuner.commands.output_kinds import CANDIDATE
from tuner.compiler.applied_configs import build_with_spec
from tuner.compiler.harness import as_in_model
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.failures import Cause, Failure
from tuner.options import Options
from tuner.program.dispatch import Dispatch
from tuner.system.files import make_folder, write_atomically
from tuner.workspace.plan import Plan


def candidate_spec(dispatch: Dispatch, candidate: Candidate) -> str:
    comment = f"Candidate {candidate.rank} of {dispatch.name}, not measured"
    return render_spec([SpecEntry(dispatch.problem, candidate.config, comment)])


def emit_specs(dispatch: Dispatch, candidates: Sequence[Candidate], folder: Path) -> list[Path]:
    make_folder(folder)
    paths = [folder.absolute() / f"candidate_{each.rank:04}.mlir" for each in candidates]
    for path in paths:
        CANDIDATE.check(path)
    for path, candidate in zip(paths, candidates, strict=True):
        write_atomically(path, candidate_spec(dispatch, candidate))
    return paths


def compile_candidates(
    plan: Plan, options: Options, dispatch: Dispatch, candidates: Sequence[Candidate]
) -> list[Failure | None]:
    """None for each candidate that compiles, and that IREE really uses."""
    with ThreadPoolExecutor(options.jobs) as pool, Compiler() as compiler:
        builder = KernelBuilder(plan.toolchain, compiler, plan.scratch, options.compile_timeout)
        if isinstance(ready := as_in_model(dispatch.ir, plan.toolchain, compiler), Failure):
            return [ready] * len(candidates)
        program, flags = ready

        def failure_of(candidate: Candidate) -> Failure | None:
            build = build_with_spec(builder, program, candidate_spec(dispatch, candidate), *flags)
            if isinstance(build, Failure):
                return build
            if candidate.config in build.applied.values():
                return None
            return Failure(Cause.COMPILE_ERROR, "IREE did not use the config")

        return list(pool.map(failure_of, candidates))
