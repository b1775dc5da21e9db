"""Writes stored searches as Optuna studies, for Optuna's own tools."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.storages import RDBStorage

from tuner.errors import InputError
from tuner.results.trial import Trial
from tuner.search import trial_state
from tuner.store import StoredDispatch
from tuner.system.files import check_writable, is_blank, write_atomically

MAX_TRIALS = 20_000  # Optuna writes about a hundred in a second


def write_studies(path: Path, searches: Sequence[tuple[StoredDispatch, Sequence[Trial]]]) -> None:
    """A new SQLite file, with a study for each dispatch."""
    check_writable(path)
    if not is_blank(path):
        raise InputError(f"{path} exists, and may hold other studies. Name a new file.")
    if (count := sum(len(trials) for _, trials in searches)) > MAX_TRIALS:
        raise InputError(
            f"{count:,} trials are more than the limit of {MAX_TRIALS:,}. "
            "Choose some with --dispatch."
        )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="iree-tune-") as folder:
        draft = Path(folder, "studies.db")
        storage = RDBStorage(f"sqlite:///{draft}")
        for dispatch, trials in searches:
            _add_study(storage, dispatch, sorted(trials, key=lambda trial: trial.id or 0))
        storage.engine.dispose()
        write_atomically(path, draft.read_bytes())


def _add_study(storage: RDBStorage, dispatch: StoredDispatch, trials: Sequence[Trial]) -> None:
    study = optuna.create_study(storage=storage, study_name=f"{dispatch.name} #{dispatch.id}")
    for name in ("target", "device", "iree_version"):
        study.set_user_attr(name, getattr(dispatch.conditions, name))
    distributions: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(
            sorted({trial.knobs[name] for trial in trials if name in trial.knobs})
        )
        for name in {name for trial in trials for name in trial.knobs}
    }
    study.add_trials(
        optuna.trial.create_trial(
            state=trial_state(trial.time_us),
            value=trial.time_us,
            params=dict(trial.knobs),
            distributions={name: distributions[name] for name in trial.knobs},
            user_attrs={"id": trial.id, "status": str(trial.status), "detail": trial.detail},
        )
        for trial in trials
    )
