"""The CI gate: does a spec still read, apply and build and, on a device, is it right and fast?"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from candidates.spec.library.summary import summarize
from tuner.commands.check.baseline import Baseline
from tuner.commands.check.building import build_failure, unexplained
from tuner.commands.check.coverage import uncovered
from tuner.commands.check.entries import judge_entries
from tuner.commands.check.findings import Findings
from tuner.commands.check.gate import Gate
from tuner.commands.check.judging import CPU_PACE, GPU_PACE
from tuner.commands.check.loading import applied_as, why_not_loaded
from tuner.commands.check.measuring import measure
from tuner.commands.check.notes import notes_on_baseline, notes_on_spec
from tuner.commands.check.reach import trace
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.extraction.shortlist import Shortlist
from tuner.options import Options
from tuner.results.progress import Progress
from tuner.results.regression import default_tolerance
from tuner.specs.file import UnreadableSpecError, encoding_fault, read_spec
from tuner.specs.header import read_origin
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import make_plan


def check_spec(
    path: Path,
    inputs: Sequence[str],
    options: Options,
    baseline: Baseline | None,
    is_accepting: bool,
    allow_empty: bool,
    progress: Progress,
) -> Findings:
    """`is_accepting` is for new figures that are to replace the baseline's."""
    try:
        spec = read_spec(path)
    except UnreadableSpecError as error:
        return Findings(path, options.target, misreading=error.misreading)
    origin, to_measure = read_origin(spec), bool(options.device or options.baseline)
    target = options.target or (origin.toolchain.target if origin and not options.device else None)
    options = replace(options, target=target, start_spec=None)
    progress.stage("finding the dispatches")
    # An entry is dead only if no dispatch has a use for it, so --top limits the measuring alone.
    with (
        make_plan(inputs, options, to_measure, shortlist=Shortlist()) as plan,
        ThreadPoolExecutor(options.jobs) as pool,
        Compiler() as compiler,
    ):
        if baseline:
            baseline.require_same(device=plan.devices[0].label, target=plan.toolchain.target)
        if misreading := why_not_loaded(spec, plan.toolchain):
            return Findings(path, plan.toolchain.target, misreading=misreading)
        plan = replace(plan, toolchain=applied_as(spec, plan.toolchain))
        summaries, front_end = summarize(spec), FrontEnd(plan, options, compiler)
        has_rewrites = any(each.is_rewrite for each in summaries)
        flags = plan.toolchain.flags_with_spec(path.absolute(), has_rewrites)
        progress.stage(f"trying the spec on them for {plan.toolchain.target}")
        builder = KernelBuilder(plan.toolchain, compiler, plan.scratch, options.compile_timeout)
        # The shapes of a file or a suite are no program, and may be thousands.
        programs = [each.source for each in plan.inventory.models if not each.source.in_suite]
        build = functools.partial(build_failure, compiler, plan.toolchain.flags, flags)
        builds = pool.map(build, programs)
        reach = trace(spec, summaries, plan.inventory, builder, front_end, options.jobs)
        misreading = encoding_fault(path) or reach.misreading
        entries = judge_entries(summaries, reach)
        progress.stage("compiling the inputs with it")
        failures = list(filter(None, builds))
        found = Findings(
            path,
            plan.toolchain.target,
            misreading=misreading,
            flags=plan.toolchain.user_flags,
            apply_flags=tuple(flags),
            entries=entries,
            is_wrongly_empty=not (summaries or allow_empty),
            build_failures=() if misreading else unexplained(failures, entries),
            uncovered=uncovered(plan.inventory, reach),
            absent=baseline.absent_from(plan.inventory) if baseline else (),
            notes=(
                *notes_on_spec(spec, summaries, plan.toolchain),
                *notes_on_baseline(baseline, plan),
            ),
        )
        if not to_measure or reach.misreading:
            return found
        tolerance = options.tolerance or default_tolerance(plan.toolchain.target)
        pace = CPU_PACE if plan.devices[0].is_cpu else GPU_PACE
        gate = Gate(tolerance, pace, baseline, is_accepting)
        return replace(
            found, timings=measure(spec, reach, plan, options, gate, front_end, progress)
        )
