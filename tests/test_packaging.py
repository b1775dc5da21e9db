import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_tunes_outside_the_checkout_with_its_suites(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("iree_tuner-*.whl"))) as wheel:
        wheel.extractall("site")

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, check=True, capture_output=True).stdout

    where = (
        "from tuner.system.shipped import shipped_files as files; print(files('suites')['sdxl'])"
    )
    assert run("-c", where).startswith(bytes(tmp_path))
    listing = run("-m", "tuner", "list", "suite:headline", "--target=gfx942", "--json")
    assert len(json.loads(listing)["dispatches"]) == 7
    report = run(
        "-m", "tuner", "tune", "gemm:32x32x32,f32", "--config=quick", "--trials=2", "--json"
    )
    assert json.loads(report)["dispatches"][0]["trials"] == 2


def test_candidates_never_imports_the_tuner():
    script = (
        "import candidates, importlib, pkgutil, sys\n"
        "for each in pkgutil.walk_packages(candidates.__path__, 'candidates.'):\n"
        "    importlib.import_module(each.name)\n"
        "sys.exit('tuner' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
