"""The same workers on a running Ray cluster, which this process joins as a driver.

The store, the searches and the proof stay with the driver.
"""

import logging
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from urllib.parse import urlsplit

import ray

from tuner.backends.cluster.node_pool import NodePool
from tuner.errors import InputError, MachineError
from tuner.system.children import STOP_SIGNALS

_LATEST = "auto"  # Ray's word for the cluster that this machine last joined
_CONNECT_TIMEOUT_S = 10


@contextmanager
def open_cluster(address: str) -> Iterator[NodePool]:
    address = address.strip()
    if address != _LATEST:
        _require_listener(address)
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise MachineError(
            f"Cannot join the Ray cluster at {address} ({cause}). "
            "Run iree-tune on one of its nodes, with the same versions of Ray and Python."
        ) from error
    finally:
        for number, handler in handlers.items():  # Ray's own would exit without a spec
            if signal.getsignal(number) is not handler:  # as it is only on the main thread
                signal.signal(number, handler)
    with redirect_stdout(sys.stderr):  # Ray prints its news of nodes there, where JSON may go
        try:
            with closing(NodePool()) as pool:
                yield pool
        finally:
            ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would try again for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port and parts.netloc == address):
        raise InputError(f"--cluster must be the head node's HOST:PORT, or auto, not {address!r}.")
    try:
        socket.create_connection((host, port), _CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        raise MachineError(
            f"No Ray cluster answers at {address} ({error}). Start one with `ray start --head`."
        ) from error
