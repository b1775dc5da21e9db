"""Shows a space's best candidates without a device, writes their specs, and compiles them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from candidates.errors import UntunableError
from candidates.space import Candidate
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tuner.commands.outputs import CANDIDATE
from tuner.compiler.applied_configs import build_with_spec
from tuner.compiler.harness import as_in_model
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.extraction.shortlist import Shortlist
from tuner.failures import Failure
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Inventory, Skipped, by_cost
from tuner.system.files import make_folder, write_atomically
from tuner.workspace.plan import Plan, make_plan


@dataclass(frozen=True)
class Preview:
    dispatch: str
    toolchain: Toolchain
    count: int  # of the whole space
    rows: Sequence[dict[str, Any]]  # with the fields of the JSON
    skipped: Sequence[Skipped]


def preview(
    source: str, options: Options, fragment: str, limit: int, to_compile: bool, folder: Path | None
) -> Preview:
    """Of the costliest dispatch with `fragment` in its name. A `limit` of 0 takes all."""
    with make_plan([source], options, to_measure=False, shortlist=Shortlist(1, fragment)) as plan:
        dispatch = _choose(plan.inventory, fragment)
        try:
            space = build_space(dispatch.problem, plan.target, plan.allowed)
        except UntunableError as reason:
            raise InputError(f"{dispatch.name} has no candidates: {reason}.") from reason
        ranks = range(len(space))[: limit or None]
        rows: list[dict[str, Any]] = [
            {"knobs": space.knobs_at(rank), "estimate_us": float(space.estimate_us[rank])}
            for rank in ranks
        ]
        candidates = list(map(space.candidate, ranks)) if folder or to_compile else []
        if folder:
            plan.toolchain.check_spec_path(folder.absolute())
            for row, path in zip(rows, _emit_specs(dispatch, candidates, folder), strict=True):
                row["spec"] = str(path)
        if to_compile:
            failures = compile_candidates(plan, options, dispatch, candidates)
            for row, failure in zip(rows, failures, strict=True):
                row |= {"compiled": failure is None, "error": failure and str(failure)}
    skipped = plan.inventory.skipped_beside(top=1)
    return Preview(dispatch.name, plan.toolchain, len(space), rows, skipped)


def _choose(inventory: Inventory, fragment: str) -> Dispatch:
    if named := [dispatch for dispatch in inventory.dispatches if fragment in dispatch.name]:
        return min(by_cost(named), key=lambda dispatch: dispatch.name != fragment)
    if skipped := [found for found in inventory.skipped if fragment in found.name]:
        # A line with a shape in it says more than one without.
        first = min(skipped, key=lambda found: found.kind == "other" and not found.sites)
        raise InputError(f"{first.name} has no candidates: {first.reason}.")
    raise InputError(f"No dispatch has '{fragment}' in its name. `iree-tune list` shows them.")


def _spec_of(dispatch: Dispatch, candidate: Candidate) -> str:
    comment = f"Candidate {candidate.rank} of {dispatch.name}, not measured"
    return render_spec([SpecEntry(dispatch.problem, candidate.config, comment)])


def _emit_specs(dispatch: Dispatch, candidates: Sequence[Candidate], folder: Path) -> list[Path]:
    make_folder(folder)
    paths = [folder.absolute() / f"candidate_{candidate.rank:04}.mlir" for candidate in candidates]
    for path in paths:
        CANDIDATE.check(path)
    for path, candidate in zip(paths, candidates, strict=True):
        write_atomically(path, _spec_of(dispatch, candidate))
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
            build = build_with_spec(builder, program, _spec_of(dispatch, candidate), *flags)
            if isinstance(build, Failure):
                return build
            if candidate.config in build.applied.values():
                return None
            return Failure.of_compile("IREE did not use the config")

        return list(pool.map(failure_of, candidates))
