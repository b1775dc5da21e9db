"""The JSON that the commands print. Fields may be added; none is ever renamed or removed."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tuner.commands.export import Export
from tuner.compiler.iree_compile import iree_version
from tuner.device.discovery import Device
from tuner.measure.profile import Rates
from tuner.program.dispatch import Dispatch, Found, Inventory, Skipped
from tuner.program.invocation import Invocation
from tuner.results.comparison import Comparison, Comparisons
from tuner.results.run import DispatchResult, ModelResult, RewriteResult, RunResult
from tuner.results.timings import SizeResult
from tuner.results.trial import Trial
from tuner.stats.difference import Difference
from tuner.store import StoredDispatch

FORMAT = 1
Json = dict[str, Any]


def document(**fields: Any) -> str:
    return json.dumps({"format": FORMAT, **fields}, indent=2, allow_nan=False) + "\n"


def listing(
    inventory: Inventory, shown: Sequence[Dispatch], target: str, rates: Mapping[Found, Rates]
) -> str:
    def measured(each: Found) -> Json:
        return asdict(rates[each]) if each in rates else {}

    return document(
        target=target,
        dispatches=[identity(each) | {"flops": each.flops} | measured(each) for each in shown],
        skipped=[skipped(each) | measured(each) for each in inventory.skipped],
        entry_points=[
            _invocation(each) for model in inventory.models for each in model.invocations
        ],
    )


def skipped(each: Skipped) -> Json:
    return {"where": each.name, "reason": each.reason, "kind": each.kind, "calls": each.calls}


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


def export(result: Export, apply_flags: Sequence[str]) -> str:
    return document(
        iree_version=iree_version(),
        target=result.setup.toolchain.target,
        device=result.setup.device,
        apply_flags=apply_flags,
        entries=result.entry_count,
        dispatches=[
            {
                "name": dispatch.name,
                "default_us": score.timings.default_us,
                "tuned_us": score.timings.tuned_us,
                "winner": _winner(entry.trial),
            }
            for entry in result.entries
            for dispatch, score in entry.scores.items()
        ],
        rewrites=[
            {
                "name": dispatch.name,
                "default_us": score.timings.default_us,
                "tuned_us": score.timings.tuned_us,
                "kind": entry.method.kind,
                "knobs": entry.method.knobs,
            }
            for entry in result.rewrites
            for dispatch, score in entry.scores.items()
        ],
        left_out=[{"name": each.name, "reason": each.reason} for each in result.left_out],
    )


def devices(found: Sequence[Device], chosen: Sequence[Device]) -> str:
    return document(
        devices=[
            {
                "uri": each.uri,
                "model": each.model,
                "arch": each.arch,
                "target": each.target,
                "units": each.units,
                "memory_bytes": each.memory_bytes,
                "default": each in chosen,
            }
            for each in found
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


def identity(each: Found | DispatchResult) -> Json:
    return {"name": each.name, "kind": each.kind, "calls": each.calls, "problem": each.description}


def _result(result: DispatchResult) -> Json:
    return identity(result) | {
        "fingerprint": result.fingerprint,
        "status": result.verdict,
        "reason": result.reason,
        "default_us": result.timings and result.timings.default_us,
        "tuned_us": result.tuned_us,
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
    default_us, tuned_us = size.timings.default_us, size.timings.tuned_us
    return {"operands": size.operands, "default_us": default_us, "tuned_us": tuned_us}


def _rewrite(rewrite: RewriteResult) -> Json:
    return {
        "kind": rewrite.method.kind,
        "knobs": rewrite.method.knobs,
        "single_kernel_us": rewrite.single_kernel_us,
        "pieces": list(map(_result, rewrite.pieces)),
    }


def _invocation(each: Invocation) -> Json:
    return {"input": each.source.name, "function": each.function, "dims": dict(each.dims)}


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


def _comparison(each: Comparison) -> Json:
    return identity(each.dispatch) | {
        "status": each.status,
        "reason": each.reason,
        "default_us": each.timings and each.timings.default_us,
        "tuned_us": each.timings and each.timings.tuned_us,
        "vendor_us": each.timings and each.timings.vendor_us,
        "speedup": each.speedup,
        "vendor_share": each.vendor_share,
        "vendor_library": each.vendor_library,
        "vendor_reason": each.vendor_reason,
        "is_rewritten": each.is_rewritten,
    }


def _trial(trial: Trial) -> Json:
    return {
        "id": trial.id,
        "status": trial.status,
        "time_us": trial.time_us,
        "detail": trial.detail,
        "knobs": trial.knobs,
    }
