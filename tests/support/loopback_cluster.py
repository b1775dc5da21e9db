"""A real Ray cluster on this machine, which listens on loopback and reaches nothing else."""

import os
import secrets
import signal
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tests.support.paths import ROOT
from tuner.system.worker import Worker

_TIMEOUT_S = 120
_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray swaps loopback for the machine's address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_health_check_initial_delay_ms": "1000",
    "RAY_health_check_period_ms": "500",  # so that a lost node is missed in seconds
}


class _Keeper:
    """Ray reads its settings as it is imported, so its nodes are started from another process."""

    def __init__(self) -> None:
        from ray.cluster_utils import Cluster

        self._cluster: Any = Cluster()
        self._nodes: list[Any] = []
        self._environment = dict(os.environ)

    def add(self, cores: int, environment: Mapping[str, str]) -> str:
        os.environ.update(self._environment | dict(environment))
        own = {} if self._nodes else {"include_dashboard": False, "no_monitor": True}
        self._nodes.append(self._cluster.add_node(num_cpus=cores, include_log_monitor=False, **own))
        return str(self._cluster.address)

    def kill(self, position: int) -> None:
        self._cluster.remove_node(self._nodes[position], allow_graceful=False)

    def process_group(self) -> int:
        """A worker has one of its own, and all that it starts is in that."""
        return os.getpgrp()


class LoopbackCluster:
    def __init__(self, folder: Path) -> None:
        # Without this file, the head asks the clouds' metadata services where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        own = {
            "HOME": str(folder),
            "RAY_TMPDIR": str(folder),
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }
        self.environment = _SETTINGS | own  # a driver needs it too
        self.address = ""
        self._folder = folder
        self._keeper = Worker(_Keeper, self.environment | {"PYTHONPATH": str(ROOT)})

    def add_node(self, cores: int = 1, environment: Mapping[str, str] | None = None) -> Path:
        """The first is the head. Returns the node's own folder for temporary files."""
        own = tempfile.mkdtemp(dir=self._folder)
        settings = {"TMPDIR": own, **(environment or {})}
        self.address = self._keeper.call(_TIMEOUT_S, _Keeper.add, cores, settings)
        return Path(own)

    def kill_node(self, position: int) -> None:
        self._keeper.call(_TIMEOUT_S, _Keeper.kill, position)

    def close(self) -> None:
        with closing(self._keeper):
            os.killpg(self._keeper.call(_TIMEOUT_S, _Keeper.process_group), signal.SIGKILL)


@contextmanager
def loopback_cluster() -> Iterator[LoopbackCluster]:
    # In /tmp, because the paths of Ray's sockets must be short.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        closing(LoopbackCluster(Path(folder))) as cluster,
    ):
        yield cluster
