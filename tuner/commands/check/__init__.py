"""The CI gate: does a spec still read, apply and build and, on a device, is it right and fast?"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from candidates.spec.library.summary import summarize
from tuner.commands.check.baseline import read_baseline
from tuner.commands.check.entries import judge_entries
from tuner.commands.check.findings import BuildFailure, EntryStatus, Findings
from tuner.commands.check.gate import Gate
from tuner.commands.check.loading import (
    applied_as,
    notes_on_baseline,
    notes_on_spec,
    why_not_loaded,
)
from tuner.commands.check.measuring import DeviceCheck
from tuner.commands.check.reach import Reach, trace
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.extraction.shortlist import Shortlist
from tuner.failures import Failure
from tuner.options import Options
from tuner.program.dispatch import Found, Inventory, by_cost
from tuner.program.source import Source
from tuner.results.progress import Progress
from tuner.results.timings import Timings, default_tolerance
from tuner.specs.file import UnreadableSpecError, encoding_fault, read_spec
from tuner.specs.header import read_origin
from tuner.system.files import is_blank
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import make_plan
from tuner.workspace.run_log import log_if_possible


@dataclass(frozen=True)
class CheckRequest:
    spec: Path
    inputs: Sequence[str]
    update_baseline: bool  # whether the new figures are to replace the baseline's
    allow_empty: bool
    report: Path | None
    junit: Path | None
    markdown: Path | None


def check_spec(request: CheckRequest, options: Options, progress: Progress) -> Findings:
    path, file, baseline = request.spec, request.spec.absolute(), None
    if options.baseline and not (request.update_baseline and is_blank(options.baseline)):
        baseline = read_baseline(options.baseline)
    try:
        spec = read_spec(path)
    except UnreadableSpecError as error:
        return Findings(path, options.target, diagnostic=error.diagnostic)
    origin, to_measure = read_origin(spec), bool(options.device or options.baseline)
    target = options.target or (origin.toolchain.target if origin and not options.device else None)
    options = replace(options, target=target, start_spec=None)
    progress.stage("finding the dispatches")
    # An entry is dead only if no dispatch has a use for it, so --top limits the measuring alone.
    with (
        make_plan(request.inputs, options, to_measure, shortlist=Shortlist()) as plan,
        ThreadPoolExecutor(options.jobs) as pool,
        Compiler() as compiler,
    ):
        if baseline:
            baseline.require_same(device=plan.devices[0].label, target=plan.toolchain.target)
        if diagnostic := why_not_loaded(spec, plan.toolchain):
            return Findings(path, plan.toolchain.target, diagnostic=diagnostic)
        plan = replace(plan, toolchain=applied_as(spec, plan.toolchain))
        summaries, front_end = summarize(spec), FrontEnd(plan, compiler)
        has_rewrites = any(summary.is_rewrite for summary in summaries)
        flags = plan.toolchain.flags_with_spec(file, has_rewrites)
        progress.stage(f"trying the spec on them for {plan.toolchain.target}")
        builder = KernelBuilder(plan.toolchain, compiler, plan.scratch, options.compile_timeout)
        # The shapes of a file or a suite are no program, and may be thousands.
        programs = [model.source for model in plan.inventory.models if not model.source.in_suite]
        build = functools.partial(build_failure, compiler, plan.toolchain.flags, flags)
        builds = pool.map(build, programs)
        reach = trace(spec, summaries, plan.inventory, builder, front_end, options.jobs)
        diagnostic = encoding_fault(file) or reach.diagnostic
        entries = judge_entries(reach)
        progress.stage("compiling the inputs with it")
        # A broken entry has a finding of its own, which says more.
        is_broken = any(entry.status is EntryStatus.BROKEN for entry in entries)
        failures = [
            failure
            for failure in builds
            if failure and not (is_broken and failure.compiles_without_spec)
        ]
        found = Findings(
            path,
            plan.toolchain.target,
            diagnostic=diagnostic,
            flags=plan.toolchain.user_flags,
            apply_flags=tuple(flags),
            entries=entries,
            is_wrongly_empty=not (summaries or request.allow_empty),
            build_failures=() if diagnostic else tuple(failures),
            uncovered=_uncovered(plan.inventory, reach),
            absent=baseline.absent_from(plan.inventory) if baseline else (),
            notes=(
                *notes_on_spec(spec, summaries, plan.toolchain),
                *notes_on_baseline(baseline, plan),
            ),
        )
        if not to_measure or reach.diagnostic:
            return found
        tolerance = options.tolerance or default_tolerance(plan.toolchain.target)
        with plan.for_one_device().open_measurer(options, progress.stage) as measurer:
            gate = Gate(tolerance, measurer.runner.policy, baseline, request.update_baseline)
            check = DeviceCheck(spec, reach, plan, measurer, gate, front_end, progress)
            rows, timer = check.run(options.top), measurer.runner.timer
        times = {row.dispatch: Timings.of(row.gain) for row in rows if row.gain}
        log_if_possible(options.db, plan, timer, "check", times, progress)
    device = plan.devices[0].label
    return replace(found, device=device, timer=timer, tolerance=tolerance, dispatches=rows)


def build_failure(
    compiler: Compiler, flags: Sequence[str], spec_flags: Sequence[str], source: Source
) -> BuildFailure | None:
    """An input that compiles only with the spec is sound: an entry may be a default's fallback."""
    failure = compiler.run(source.program, spec_flags, keep_output=False)
    if not isinstance(failure, Failure):
        return None
    plain = compiler.run(source.program, flags, keep_output=False)
    return BuildFailure(source.name, str(failure), not isinstance(plain, Failure))


def _uncovered(inventory: Inventory, reach: Reach) -> dict[Found, float]:
    """By FLOPs or bytes, times calls, as `list` ranks them."""
    everything = by_cost(inventory.everything)
    total = sum(found.cost for found in everything)
    left = (found for found in everything if found.cost and not reach.covers(found))
    return {found: found.cost / total for found in left}
