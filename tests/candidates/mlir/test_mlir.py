"""The shared MLIR context, which pools of threads use."""

import threading

from candidates import mlir


def test_one_thread_at_a_time_is_in_the_context():
    entered = threading.Event()
    other = threading.Thread(target=mlir.context()(entered.set))
    with mlir.context():
        with mlir.context():  # its holder may nest it, and still holds it afterwards
            other.start()
        assert not entered.wait(0.3)
    other.join()
    assert entered.is_set()
