"""The same workers on a Ray cluster. The store, the searches and the proof stay with the driver."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from tuner.backends.cluster.builder import ClusterBuilder
from tuner.backends.cluster.connection import connected
from tuner.backends.cluster.device_actor import RemoteWorker
from tuner.backends.cluster.node_pool import Roster
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.trial_builder import TrialBuilder
from tuner.device.discovery import Device
from tuner.system.worker import Callee

Hosted = TypeVar("Hosted")

_QUEUED_SHARE = 0.25  # beyond one trial for each core, so that none waits for the driver


class Cluster:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    @property
    def notes(self) -> Sequence[str]:
        return self._roster.refusals

    def choose_devices(self, uris: Sequence[str], target: str | None) -> Sequence[Device]:
        self._roster.enlist(uris, target)
        return list(self._roster.stations)

    def trial_jobs(self, jobs: int) -> int:
        cores = sum(each.cores for each in self._roster.nodes)
        return cores + math.ceil(_QUEUED_SHARE * cores)

    def open_trial_builder(self, stock: KernelBuilder, jobs: int) -> TrialBuilder:
        return ClusterBuilder(self._roster.nodes, stock.toolchain, stock.timeout_s)

    def open_worker(
        self, device: Device, factory: Callable[[], Hosted], environment: Mapping[str, str]
    ) -> Callee[Hosted]:
        return RemoteWorker(self._roster.stations[device], factory, environment)


@contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    with connected(address), Roster() as roster:
        yield Cluster(roster)
