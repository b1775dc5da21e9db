"""The JSON that the commands print. Fields may be added; none is ever renamed or removed."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from candidates.rewrites.method import Method
from candidates.spec.library.merging import Merged, Place
from candidates.spec.library.summary import Summary
from tuner.commands.candidates import Preview
from tuner.commands.check.findings import DispatchFinding, DispatchStatus, EntryFinding, Findings
from tuner.commands.export import Export
from tuner.commands.listing import Listing
from tuner.commands.outputs import JSON_FORMAT
from tuner.compiler.iree_compile import iree_version
from tuner.device.discovery import Device
from tuner.program.dispatch import Found, Skipped
from tuner.program.fingerprint import fingerprint
from tuner.program.invocation import Invocation
from tuner.results.comparison import Comparison, Comparisons
from tuner.results.entry import Choice, entries_of
from tuner.results.run import DispatchResult, ModelResult, RewriteResult, RunResult
from tuner.results.timings import SizeResult, Timings
from tuner.results.trial import Trial
from tuner.specs.header import Origin
from tuner.stats.difference import Difference
from tuner.store import StoredDispatch

Json = dict[str, Any]


def document(**fields: Any) -> str:
    return json.dumps({"format": JSON_FORMAT, **fields}, indent=2, allow_nan=False) + "\n"


def listing(found: Listing) -> str:
    def measured(dispatch: Found) -> Json:
        return asdict(found.rates[dispatch]) if dispatch in found.rates else {}

    return document(
        target=found.target,
        dispatches=[
            _identity(dispatch) | {"flops": dispatch.flops} | measured(dispatch)
            for dispatch in found.tunable[: found.top]
        ],
        skipped=[_skipped(dispatch) | measured(dispatch) for dispatch in found.inventory.skipped],
        entry_points=[
            _invocation(call) for model in found.inventory.models for call in model.invocations
        ],
    )


def candidates(preview: Preview) -> str:
    return document(
        dispatch=preview.dispatch,
        target=preview.toolchain.target,
        count=preview.count,
        candidates=preview.rows,
        apply_flag=preview.toolchain.apply_flag,
        skipped=list(map(_skipped, preview.skipped)),
    )


def report(run: RunResult) -> str:
    return document(
        iree_version=run.iree_version,
        target=run.target,
        device=run.device,
        timer=run.timer,
        apply_flags=run.apply_flags,
        proven=run.proven,
        wrong_results=run.wrong_results,
        interrupted=run.interrupted,
        seconds=run.seconds,
        dispatches=list(map(_result, run.dispatches)),
        also_reached=list(map(_result, run.also_reached)),
        models=list(map(_model, run.models)),
    )


def comparisons(found: Comparisons) -> str:
    return document(
        iree_version=found.iree_version,
        target=found.target,
        device=found.device,
        timer=found.timer,
        mean_speedup=found.mean_speedup,
        mean_vendor_share=found.mean_vendor_share,
        dispatches=list(map(_comparison, found.dispatches)),
    )


def findings(found: Findings, is_baseline: bool = False) -> str:
    """A baseline keeps the earlier figures of what this check did not time."""
    return document(
        status=found.status,
        spec=str(found.spec),
        iree_version=iree_version(),
        target=found.target,
        device=found.device,
        timer=found.timer,
        tolerance=found.tolerance,
        flags=found.flags,
        apply_flags=[] if is_baseline else found.apply_flags,
        error=found.error and asdict(found.error),
        build_failures=list(map(asdict, found.build_failures)),
        entries=list(map(_checked_entry, found.entries)),
        uncovered=[
            _identity(dispatch) | {"share": share, "is_tunable": not isinstance(dispatch, Skipped)}
            for dispatch, share in found.uncovered.items()
        ],
        dispatches=[_checked_dispatch(row, is_baseline) for row in found.dispatches],
        absent=found.absent,
        notes=found.notes,
    )


def export(result: Export, apply_flags: Sequence[str]) -> str:
    def rows(choice: Choice, more: Json) -> list[Json]:
        scores = choice.scores.items()
        return [{"name": found.name} | _times(score.timings) | more for found, score in scores]

    return document(
        iree_version=iree_version(),
        target=result.environment.toolchain.target,
        device=result.environment.device,
        apply_flags=apply_flags,
        entries=len(entries_of(result.choices)),
        dispatches=[
            row for entry in result.entries for row in rows(entry, {"winner": _winner(entry.trial)})
        ],
        rewrites=[row for entry in result.rewrites for row in rows(entry, _method(entry.method))],
        left_out=[{"name": name, "reason": reason} for name, reason in result.left_out],
    )


def merged(result: Merged, paths: Sequence[Path], output: Path | None) -> str:
    def place(at: Place) -> Json:
        return asdict(at) | {"spec": str(paths[at.spec])}

    def dropped(are_duplicates: bool) -> list[Json]:
        chosen = (entry for entry in result.dropped if entry.is_duplicate == are_duplicates)
        return [{"dropped": place(entry.place), "kept": place(entry.kept)} for entry in chosen]

    return document(
        output=output and str(output),
        entries=list(map(place, result.kept)),
        duplicates=dropped(are_duplicates=True),
        conflicts=dropped(are_duplicates=False),
    )


def spec(entries: Sequence[Summary], origin: Origin | None) -> str:
    return document(
        target=origin and origin.toolchain.target,
        device=origin and origin.device,
        iree_version=origin and origin.iree_version,
        entries=[
            _entry(entry)
            | {
                "matches": entry.matches,
                "pipeline": entry.config and entry.config.pipeline,
                "config": entry.config and entry.config.text,
                "comment": entry.comment,
            }
            for entry in entries
        ],
    )


def devices(found: Sequence[Device], chosen: Sequence[Device]) -> str:
    return document(
        devices=[
            {
                "uri": device.uri,
                "model": device.model,
                "arch": device.arch,
                "target": device.target,
                "units": device.units,
                "memory_bytes": device.memory_bytes,
                "default": device in chosen,
            }
            for device in found
        ]
    )


def trials(found: Sequence[tuple[StoredDispatch, Sequence[Trial]]]) -> str:
    return document(
        dispatches=[
            {
                "name": dispatch.name,
                "target": dispatch.conditions.target,
                "device": dispatch.conditions.device,
                "iree_version": dispatch.conditions.iree_version,
                "flags": dispatch.conditions.flags,
                "sizes": dispatch.conditions.sizes.split(),
                "exact": bool(dispatch.conditions.exactly_as),
                "trials": list(map(_trial, its_trials)),
            }
            for dispatch, its_trials in found
        ]
    )


def _identity(dispatch: Found | DispatchResult) -> Json:
    name, kind, calls = dispatch.name, dispatch.kind, dispatch.calls
    return {"name": name, "kind": kind, "calls": calls, "problem": dispatch.description}


def _entry(entry: Summary) -> Json:
    return {"name": entry.name, "line": entry.line, "is_rewrite": entry.is_rewrite}


def _skipped(found: Skipped) -> Json:
    return {"where": found.name, "reason": found.reason, "kind": found.kind, "calls": found.calls}


def _times(timings: Timings | None) -> Json:
    return {"default_us": timings and timings.default_us, "tuned_us": timings and timings.tuned_us}


def _result(result: DispatchResult) -> Json:
    return _identity(result) | {
        "fingerprint": result.fingerprint,
        "status": result.verdict,
        "reason": result.reason,
        **_times(result.timings),
        "speedup": result.speedup,
        "speedup_low": result.gain and result.gain.low,
        "speedup_high": result.gain and result.gain.high,
        "tflops": result.tflops,
        "trials": result.search.trials,
        "trials_reused": result.search.trials_reused,
        "failures": dict(result.search.failures),
        "search_seconds": result.search.seconds,
        "winner": result.winner and _winner(result.winner),
        "error": _error(result.error),
        "sizes": list(map(_size, result.sizes)),
        "other_sizes": [_size(size) | {"is_slower": size.is_slower} for size in result.other_sizes],
        "rewrite": result.rewrite and _rewrite(result.rewrite),
        "earlier": result.review and asdict(result.review),
    }


def _size(size: SizeResult) -> Json:
    return {"operands": size.operands} | _times(size.timings)


def _method(method: Method) -> Json:
    return {"kind": method.kind, "knobs": method.knobs}


def _rewrite(rewrite: RewriteResult) -> Json:
    pieces = list(map(_result, rewrite.pieces))
    return _method(rewrite.method) | {
        "single_kernel_us": rewrite.single_kernel_us,
        "pieces": pieces,
    }


def _invocation(call: Invocation) -> Json:
    return {"input": call.source.name, "function": call.function, "dims": dict(call.dims)}


def _model(result: ModelResult) -> Json:
    return _invocation(result.invocation) | {
        "default_ms": result.default_ms,
        "tuned_ms": result.tuned_ms,
        "speedup": result.speedup,
        "predicted_ms": result.predicted_ms,
        "predicted_speedup": result.predicted_speedup,
        "error": _error(result.error),
        "note": result.note,
    }


def _error(error: Difference | None) -> Json | None:
    return asdict(error) if error and math.isfinite(error.largest + error.relative) else None


def _winner(trial: Trial) -> Json:
    return {"trial": trial.id, "knobs": trial.knobs, "config": trial.config}


def _comparison(row: Comparison) -> Json:
    return _identity(row.dispatch) | {
        "status": row.status,
        "reason": row.reason,
        **_times(row.timings),
        "vendor_us": row.timings and row.timings.vendor_us,
        "speedup": row.speedup,
        "vendor_share": row.vendor_share,
        "vendor_library": row.vendor_library,
        "vendor_reason": row.vendor_reason,
        "is_rewritten": row.is_rewritten,
    }


def _trial(trial: Trial) -> Json:
    return {
        "id": trial.id,
        "status": trial.status,
        "time_us": trial.time_us,
        "detail": trial.detail,
        "knobs": trial.knobs,
    }


def _checked_entry(entry: EntryFinding) -> Json:
    return _entry(entry.summary) | {
        "status": entry.status,
        "reason": entry.reason,
        "matches": entry.matches,
        "applied": entry.applied,
        "calls": entry.calls,
        "dispatches": entry.dispatches,
    }


def _checked_dispatch(row: DispatchFinding, is_baseline: bool) -> Json:
    gain = row.expected if is_baseline and row.status is not DispatchStatus.ACCEPTED else row.gain
    return _identity(row.dispatch) | {
        "fingerprint": fingerprint(row.dispatch) if row.dispatch.cases else None,
        "sizes": [{"operands": case.scalars} for case in row.dispatch.cases if case.scalars],
        "status": row.status,
        "reason": row.reason,
        "entries": row.entries,
        **_times(Timings.of(gain) if gain else None),
        "speedup": gain and gain.speedup,
        "speedup_low": gain and gain.low,
        "speedup_high": gain and gain.high,
        "rounds": gain and gain.rounds,
        "baseline_speedup": row.expected and row.expected.speedup,
    }
