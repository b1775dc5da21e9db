"""Workers start from any kind of caller, and leave it as it was."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

# It has no `__main__` guard, and imports from folders that only its own `sys.path` names.
CALLER = f"""
import os, signal, sys
from concurrent.futures import ThreadPoolExecutor
sys.path[:0] = [{str(ROOT)!r}, os.path.abspath("library")]
from greeter import Greeter
from tuner.system.worker import Worker

def greet():
    worker = Worker(Greeter)
    try:
        return worker.call(60, Greeter.greet, "caller")
    finally:
        worker.close()

def signals():
    return [*map(signal.getsignal, signal.Signals)], signal.pthread_sigmask(signal.SIG_BLOCK, [])

before = signals()
os.chdir("elsewhere")
print(greet(), ThreadPoolExecutor().submit(greet).result(), signals() == before)
"""
GREETER = """
class Greeter:
    def greet(self, name):
        print("noise", flush=True)
        return name.upper()
"""


@pytest.mark.parametrize("arguments", [["caller.py"], ["-c", CALLER]], ids=["script", "notebook"])
def test_a_worker_serves_any_caller_on_any_thread_in_silence(arguments):
    files = {"caller.py": CALLER, "library/greeter.py": GREETER, "elsewhere/queue.py": "1 / 0"}
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    environment = {**os.environ, "PYTHONPATH": ""}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr) == ("CALLER CALLER True\n", "")
