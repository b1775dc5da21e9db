import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partialmethod
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from candidates.spec.writer import render_spec
from tests.support.compile_cache import remembering
from tuner.cli import app
from tuner.compiler.iree_compile import Compiler
from tuner.options import Options
from tuner.reference.fixture import FixtureWriter
from tuner.store import Store
from tuner.system.worker import WorkerPool
from tuner.workspace.budget import Budget
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import Plan, make_plan
from tuner.workspace.workspace import Workspace

PARTS = {"kernels", "worker", "reference", "policy"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch, request):
    """No test touches the user's store, or writes more than bytecode into the clone."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath), prepend=":")
    # Every worker imports the package, and compiling it each time would add minutes.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def _outputs(tmp_path_factory, worker_id):
    """A folder that all the processes of one test run share."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "outputs"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def _compile_each_program_once(_outputs, monkeypatch, request):
    if request.path.name != "test_compiler.py":
        monkeypatch.setattr(Compiler, "run", remembering(Compiler.run, _outputs))


class StockBuilder:
    def __init__(self, stock, _):
        self._stock = replace(stock, compiler=Compiler(), verify_ir=False)
        self.close = self._stock.compiler.close

    def build(self, harness, entry):
        return self._stock.build(harness, render_spec([entry]))


@pytest.fixture(autouse=True)
def _compile_trials_as_all_else(monkeypatch):
    """A few trials do not repay a warm process. The commands that `cli` starts do use those."""
    monkeypatch.setattr("tuner.backends.machines.WarmBuilder", StockBuilder)


@pytest.fixture(scope="session")
def _reference_workers():
    with closing(WorkerPool(FixtureWriter, 2, {"OPENBLAS_NUM_THREADS": "1"})) as pool:
        yield pool


@pytest.fixture(autouse=True)
def _start_the_reference_once(_reference_workers, monkeypatch):
    """Its workers keep no state, and take longer to start than to work."""
    borrowed = SimpleNamespace(call=_reference_workers.call, close=lambda: None)
    monkeypatch.setattr("tuner.measure.reference.WorkerPool", lambda *_: borrowed)


@pytest.fixture
def cli():
    def run(*arguments, code=0):
        command = [sys.executable, "-m", "tuner", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr or "--verbose" in arguments
        return done

    return run


@pytest.fixture
def invoke():
    """Like `cli`, but in this process, which is quicker. `parts` go to `Plan.open_measurer`."""

    def run(*arguments, code=0, **parts):
        with patch.object(Plan, "open_measurer", partialmethod(Plan.open_measurer, **parts)):
            done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done

    return run


@pytest.fixture
def open_measurer():
    """Gives the plan for some inputs, and a measurer to try it with."""
    with ExitStack() as stack:

        def open_(*inputs, device="local-sync", workers=1, **given):
            parts = {name: given.pop(name) for name in PARTS & given.keys()}
            options = Options(device=(device,), **{"jobs": 2, **given})
            plan = stack.enter_context(make_plan(inputs, options, to_measure=True))
            several = replace(plan, devices=[*plan.devices] * workers)
            return plan, stack.enter_context(several.open_measurer(options, **parts))

        yield open_


@pytest.fixture
def open_workspace(open_measurer):
    """What `commands.tune` and the scheduler work with. Its store is the file `db`."""
    with ExitStack() as stack:

        def open_(*inputs, budget=None, progress=None, **given):
            plan, measurer = open_measurer(*inputs, **given)
            options = Options(**{name: given[name] for name in given.keys() - PARTS})
            front_end = FrontEnd(plan, measurer.builder.kernels.compiler)
            store, budget = stack.enter_context(Store(Path("db"))), budget or Budget(None)
            return Workspace(plan, options, measurer, front_end, store, budget, progress or Mock())

        yield open_
