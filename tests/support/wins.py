"""Stores wins for a GPU that need not be here, and exports them."""

import functools
from dataclasses import replace
from pathlib import Path

from tests.support.programs import build, dispatch_of, space_of
from tuner.commands.export import export
from tuner.commands.export.environment import choose_environment
from tuner.compiler.iree_compile import iree_version
from tuner.options import Options
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Score, Trial
from tuner.store import Conditions, Store

DB = Path("results.db")
GEMM = "gemm:64x64x64"
TARGET = "sm_80"  # which needs no GPU


@functools.cache
def digest_of(shape, config):
    return build(shape, TARGET, config).digest


def save_win(shape, rank=0, config=None, digest=None, **changes):
    config = config or space_of(shape, TARGET).candidate(rank).config
    conditions = Conditions(dispatch_of(shape, TARGET).ir, TARGET, (), "H100", "", iree_version())
    with Store(DB) as store:
        dispatch_id = store.register(shape, replace(conditions, **changes))
        trial = store.save(dispatch_id, Trial({}, config, Outcome.MEASURED, 1.0))
        digest = digest or digest_of(shape, config)
        store.save_win(dispatch_id, trial, Score(Timings(2, 1), digest))


def stored_wins():
    with Store(DB) as store:
        return store.wins()


def chosen_environment(target=None, flags=(), device=None):
    with Store(DB) as store:
        return choose_environment(store, Options(target=target, flag=flags), device_model=device)


def exported(**options):
    with Store(DB) as store:
        result = export(store, chosen_environment(), Options(jobs=2, **options))
    kept = [sorted(score.name for score in entry.scores) for entry in result.entries]
    return kept, dict(result.left_out)
