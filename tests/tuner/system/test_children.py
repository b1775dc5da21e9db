"""A signal that stops the tuner must not end a child, whose death a candidate would pay for."""

import os
import signal
import subprocess
import sys

import pytest

from tuner.system import children

STORM = """
import os, signal, sys, time
from tuner.system import children

number = int(sys.argv[1])
signal.signal(number, lambda *_: None)

def signal_the_group():
    while True:
        os.killpg(0, number)
        time.sleep(0.0001)

signaller = os.fork() or signal_the_group()
try:
    print({children.start(["true"]).wait() for _ in range(300)})
finally:
    os.kill(signaller, signal.SIGKILL)
"""

for_stop_signals = pytest.mark.parametrize("number", children.STOP_SIGNALS, ids=lambda n: n.name)


@pytest.mark.slow
@for_stop_signals
def test_a_child_that_is_still_starting_survives_a_signal_to_the_tuners_group(number):
    command = [sys.executable, "-c", STORM, str(int(number))]
    assert subprocess.check_output(command, start_new_session=True, timeout=120) == b"{0}\n"


@for_stop_signals
def test_a_running_child_survives_a_signal_of_its_own(number):
    with children.start(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        os.kill(child.pid, number)
        assert (child.communicate(b"alive")[0], child.returncode) == (b"alive", 0)


def test_the_tuner_still_hears_signals_after_a_child_fails_to_start():
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    with pytest.raises(FileNotFoundError):
        children.start(["./missing"])
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == before
