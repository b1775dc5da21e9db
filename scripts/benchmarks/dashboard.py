"""How `report` copes with a large store. It needs no device."""

import math
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from candidates.space import Knobs
from tuner.failures import Cause
from tuner.results.trial import Outcome, Standing, Trial
from tuner.store import Conditions, Store
from tuner.store.runs import LoggedRun, Measurement, ModelTime

_VERSIONS = ("3.14.0rc20261016", "3.14.0rc20261115")
_RUNS_PER_VERSION = 10
_PEAK_TFLOPS, _PEAK_GB_PER_S = 989.0, 3350.0
_FAILING_SHARE = 0.08
_KNOBS: dict[str, tuple[int | str, ...]] = {
    "pipeline": ("Recipe", "TileAndFuse", "VectorDistribute"),
    "intrinsic": ("NV_MMA_SYNC_F32_16x8x16_F16", "NV_MMA_SYNC_F16_16x8x16_F16"),
    "tile_m": (128, 64, 256, 32),
    "tile_n": (128, 256, 64, 32),
    "tile_k": (64, 32, 128, 16),
    "subgroups_m": (2, 4, 1),
    "subgroups_n": (2, 4, 1),
    "stages": (4, 3, 5, 2),
    "promote": ("inputs", "inputs_and_result", "lhs", "rhs"),
    "shared_layout": ("swizzled", "padded", "plain"),
    "order": ("default", "transposed"),
    "cache": ("l2", "l1"),
}  # the best value of each first


@dataclass(frozen=True)
class _Kernel:
    name: str
    kind: str
    calls: int
    flops: int
    traffic_bytes: int
    best_us: float
    default_us: float


def dashboard(trials: int = 100_000, dispatches: int = 500, keep: Path | None = None) -> None:
    """The time of `report`, start-up included, and the size of its page. --keep names a folder."""
    with tempfile.TemporaryDirectory() as scratch:
        db, page = (Path(keep or scratch) / name for name in ("results.db", "report.html"))
        with Store(db) as store:
            _fill(store, trials, dispatches)
        command = [sys.executable, "-m", "tuner", "report", f"--db={db}", f"--output={page}"]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        store_mib, page_mib = (each.stat().st_size / 2**20 for each in (db, page))
    print(
        f"{trials:,} trials of {dispatches:,} dispatches ({store_mib:.0f} MiB): "
        f"{seconds:.1f} s, and a page of {page_mib:.1f} MiB"
    )


def _fill(store: Store, trials: int, dispatches: int) -> None:
    """A model that was tuned under each version of IREE, and then compared day by day."""
    chance = random.Random(0)
    kernels = [_kernel(number, chance) for number in range(dispatches)]
    per_search = trials // (dispatches * len(_VERSIONS))
    for month, version in enumerate(_VERSIONS, 10):
        wins = [_search(store, each, version, per_search, chance) for each in kernels]
        for day in range(1, _RUNS_PER_VERSION + 1):
            is_tune = day == 1
            times = [
                _measurement(kernel, dispatch_id, tuned_us, not is_tune, chance)
                for kernel, (dispatch_id, tuned_us) in zip(kernels, wins, strict=True)
            ]
            model = ModelTime(
                "model.mlir: main",
                sum(each.calls * each.default_us for each in times) / 1000,
                sum(each.calls * (each.tuned_us or 0) for each in times) / 1000,
            )
            command, models = ("tune", (model,)) if is_tune else ("compare", ())
            date = f"2026-{month}-{day:02} 12:00:00"
            store.runs.add(LoggedRun(command, ("model.mlir",), tuple(times), models, date))


def _kernel(number: int, chance: random.Random) -> _Kernel:
    kind = chance.choices(("gemm", "conv", "attention"), (6, 3, 1))[0]
    m, n, k = (64 * round(2 ** chance.uniform(0, 6.5)) for _ in range(3))
    flops, traffic_bytes = 2 * m * n * k, 2 * (m * k + k * n + m * n)
    roof_us = max(flops / _PEAK_TFLOPS / 1e6, traffic_bytes / _PEAK_GB_PER_S / 1e3)
    best_us = 2 + roof_us * chance.uniform(1.5, 2.5)
    name = f"main$async_dispatch_{number}_{kind}_{m}x{n}x{k}_f16xf16xf32"
    calls = chance.choice((1, 1, 2, 10, 60))
    return _Kernel(name, kind, calls, flops, traffic_bytes, best_us, best_us * chance.uniform(2, 6))


def _search(
    store: Store, kernel: _Kernel, version: str, trials: int, chance: random.Random
) -> tuple[int, float]:
    """Gives the dispatch's id and its tuned time."""
    ir = f"// {kernel.name}\n" * 60
    conditions = Conditions(ir, "sm_80", (), "A made-up GPU", "cupti", version)
    dispatch_id = store.register(kernel.name, conditions, fingerprint=kernel.name)
    saved = [store.save(dispatch_id, _trial(kernel, each, chance)) for each in range(trials)]
    winner = min(saved, key=lambda each: each.time_us or math.inf)
    tuned_us = winner.time_us or kernel.default_us
    store.save_win(dispatch_id, winner, Standing(kernel.default_us, tuned_us, winner.digest or ""))
    return dispatch_id, tuned_us


def _trial(kernel: _Kernel, number: int, chance: random.Random) -> Trial:
    # Later trials keep closer to the best values.
    ranks = {
        knob: min(int(chance.expovariate(0.6 + number / 30)), len(values) - 1)
        for knob, values in _KNOBS.items()
    }
    knobs: Knobs = {knob: _KNOBS[knob][rank] for knob, rank in ranks.items()}
    config = f"#iree_codegen.compilation_info<{knobs}, trial = {number}>"
    if chance.random() < _FAILING_SHARE:
        cause = chance.choices(list(Cause), [2.0**-place for place in range(len(Cause))])[0]
        return Trial(knobs, config, cause, detail=f"uses {chance.randrange(10**6)} bytes of memory")
    penalty = sum(0.5 * rank / place for place, rank in enumerate(ranks.values(), 1))
    time_us = kernel.best_us * math.exp(penalty + abs(chance.gauss(0, 0.05)))
    return Trial(knobs, config, Outcome.MEASURED, time_us, digest=chance.randbytes(32).hex())


def _measurement(
    kernel: _Kernel, dispatch_id: int, tuned_us: float, has_vendor: bool, chance: random.Random
) -> Measurement:
    return Measurement(
        dispatch_id,
        kernel.name,
        kernel.default_us * chance.gauss(1, 0.008),
        tuned_us * chance.gauss(1, 0.008),
        kernel.best_us * chance.gauss(0.8, 0.01) if has_vendor else None,
        kernel.calls,
        kernel.kind,
        kernel.flops,
        kernel.traffic_bytes,
        _PEAK_TFLOPS,
        _PEAK_GB_PER_S,
    )
