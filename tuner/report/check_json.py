"""A check's findings as JSON, which later checks can take as their baseline."""

from dataclasses import asdict

from tuner.commands.check.findings import DispatchFinding, DispatchStatus, EntryFinding, Findings
from tuner.compiler.iree_compile import iree_version
from tuner.program.dispatch import Skipped
from tuner.program.fingerprint import fingerprint
from tuner.report.json_output import Json, document, entry_identity, identity


def as_json(found: Findings, is_baseline: bool = False) -> str:
    """A baseline keeps the earlier figures of what this check did not time."""
    timings = found.timings
    return document(
        status=found.verdict,
        spec=str(found.spec),
        iree_version=iree_version(),
        target=found.target,
        device=timings and timings.device,
        timer=timings and timings.timer,
        tolerance=timings and timings.tolerance,
        flags=found.flags,
        apply_flags=[] if is_baseline else found.apply_flags,
        error=found.error and asdict(found.error),
        build_failures=list(map(asdict, found.build_failures)),
        entries=list(map(_entry, found.entries)),
        uncovered=[
            identity(each.dispatch)
            | {"share": each.share, "is_tunable": not isinstance(each.dispatch, Skipped)}
            for each in found.uncovered
        ],
        dispatches=[_dispatch(each, is_baseline) for each in found.dispatches],
        absent=found.absent,
        notes=found.notes,
    )


def _entry(each: EntryFinding) -> Json:
    return entry_identity(each.summary) | {
        "status": each.status,
        "reason": each.reason,
        "matches": each.matches,
        "applied": each.applied,
        "calls": each.calls,
        "dispatches": each.dispatches,
    }


def _dispatch(each: DispatchFinding, is_baseline: bool) -> Json:
    dispatch, is_untimed = each.dispatch, each.status is not DispatchStatus.ACCEPTED
    gain = each.expected if is_baseline and is_untimed else each.gain
    return identity(dispatch) | {
        "fingerprint": fingerprint(dispatch) if dispatch.cases else None,
        "sizes": [{"operands": case.scalars} for case in dispatch.cases if case.scalars],
        "status": each.status,
        "reason": each.reason,
        "entries": each.entries,
        "default_us": gain and gain.default_us,
        "tuned_us": gain and gain.tuned_us,
        "speedup": gain and gain.speedup,
        "speedup_low": gain and gain.low,
        "speedup_high": gain and gain.high,
        "rounds": gain and gain.rounds,
        "baseline_speedup": each.expected and each.expected.speedup,
    }
