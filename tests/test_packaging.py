"""Installed outside the checkout, with no network, the command and the API run the main job."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.slow

SHAPE = "gemm:32x32x32,f32"
SCRIPT = f"""
import importlib.resources, sys, tuner

for package in "tuner", "candidates":
    marker = importlib.resources.files(package) / "py.typed"
    assert marker.is_file() and marker.is_relative_to(sys.prefix), marker
print(tuner.tune("{SHAPE}", config="quick", trials=3).to_json())
"""


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("iree_tuner-*.whl"))


def git_url(folder):
    """Of a repository that holds the working tree, with its changes."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]:
        run(*git, *step, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_tunes_from_the_command_line_and_from_python(source, tmp_path):
    home = tmp_path / "environment"
    venv.create(home)
    # It borrows the dependencies.
    (next(home.glob("lib/*/site-packages")) / "lent.pth").write_text(sysconfig.get_path("purelib"))
    python, command = home / "bin/python", home / "bin/iree-tune"
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"
    run(python, "-m", "pip", "install", *offline, source(tmp_path / "source"))
    shutil.rmtree("source")

    listing = run(command, "list", "suite:headline", "--target=gfx942", "--json")
    assert len(json.loads(listing)["dispatches"]) == 7
    report = run(command, "tune", SHAPE, "--config=quick", "--trials=2", "--json")
    assert json.loads(report)["dispatches"][0]["trials"] == 2
    Path("script.py").write_text(SCRIPT)
    (result,) = json.loads(run(python, "script.py"))["dispatches"]
    assert (result["trials"], result["trials_reused"]) == (3, 2)
    assert "Wrote report.html" in run(command, "report")


def test_candidates_never_imports_the_tuner():
    script = (
        "import candidates, importlib, pkgutil, sys\n"
        "for module in pkgutil.walk_packages(candidates.__path__, 'candidates.'):\n"
        "    importlib.import_module(module.name)\n"
        "sys.exit('tuner' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
