"""Confirms the search on a device, in the whole spaces of shapes that were never recorded."""

import math
from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.search.compare import BUDGETS
from benchmarks.tuning import tune
from tuner.store import Store

# Each is of another family, so that no search starts warm from another.
_SHAPES = (
    "gemm:1792x5632x2304,f16,nt,bias",
    "gemm:640x3328x1664,bf16,nn",
    "conv:6x38x38x320,filters=512,kernel=3x3,f16,nhwc",
    "conv:3x34x34x448,filters=384,kernel=3x3,f16,nchw",
    "attention:24x1536x1536x128,f16",
)


def fresh(trials: int = 256, shape: list[str] | None = None) -> None:
    """The best of a search's first trials, against the best of them all."""
    with (
        tune(*(shape or _SHAPES), f"--trials={trials}", "--no-rewrites") as run,
        Store(run.db) as store,
    ):
        searches = {each.name: store.trials(each.id) for each in store.dispatches()}
    shares = {
        name: _shares([each.time_us or math.inf for each in found])
        for name, found in searches.items()
        if found
    }
    shares["geometric mean"] = list(map(geometric_mean, zip(*shares.values(), strict=True)))
    print(f"{'Trials':52}", *(f"{each:>7}" for each in BUDGETS))
    for name, figures in shares.items():
        print(f"{name:52}", *(f"{each:7.1%}" for each in figures))


def _shares(times_us: Sequence[float]) -> list[float]:
    return [min(times_us) / min(times_us[:count]) for count in BUDGETS]
