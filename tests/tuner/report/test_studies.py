import optuna
import pytest

from tuner.failures import Cause
from tuner.results.trial import Outcome, Trial
from tuner.store import Conditions, Store

pytestmark = pytest.mark.slow


def test_optuna_opens_the_stored_searches(invoke, tmp_path):
    with Store(tmp_path / "db") as store:
        key = store.register("a 'gemm'", Conditions("", "sm_80", (), "H100", "", ""))
        store.save(key, Trial({"tile": 8, "order": "x"}, "a", Outcome.MEASURED, 3.0))
        store.save(key, Trial({"tile": 16}, "b", Outcome.MEASURED, 2.0))
        store.save(key, Trial({"tile": 32, "order": "y"}, "c", Cause.HANG))
    invoke("trials", "--db=db", "--optuna=studies.db")
    study = optuna.load_study(study_name=None, storage="sqlite:///studies.db")
    assert (study.best_params, study.user_attrs["device"]) == ({"tile": 16}, "H100")
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "COMPLETE", "FAIL"]
    for taken in "studies.db", "db":
        assert "exists" in invoke("trials", "--db=db", f"--optuna={taken}", code=2).stderr
