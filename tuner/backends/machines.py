"""Where a run's devices are, and where its trials compile: on this machine, or on a cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.ptx_cache import cache_environment
from tuner.compiler.trial_builder import TrialBuilder, WarmBuilder
from tuner.device.discovery import Device, choose_devices, find_devices
from tuner.errors import MachineError
from tuner.system.worker import Callee, Hosted, Worker


class Machines(Protocol):
    @property
    def notes(self) -> Sequence[str]:
        """What the user should know of them, once the devices are chosen."""

    def choose_devices(self, uris: Sequence[str], target: str | None) -> Sequence[Device]: ...

    def trial_jobs(self, jobs: int) -> int:
        """How many trials compile at once, if this machine has so many jobs."""

    def open_trial_builder(self, stock: KernelBuilder, jobs: int) -> TrialBuilder: ...

    def open_worker(
        self, device: Device, factory: Callable[[], Hosted], environment: Mapping[str, str]
    ) -> Callee[Hosted]:
        """A process beside the device. Any path in a call's arguments leads to its file there."""


class ThisMachine:
    notes: Sequence[str] = ()

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def choose_devices(self, uris: Sequence[str], target: str | None) -> Sequence[Device]:
        return choose_devices(find_devices(), uris, target)

    def trial_jobs(self, jobs: int) -> int:
        return jobs

    def open_trial_builder(self, stock: KernelBuilder, jobs: int) -> TrialBuilder:
        return WarmBuilder(stock, jobs)

    def open_worker(
        self, device: Device, factory: Callable[[], Hosted], environment: Mapping[str, str]
    ) -> Callee[Hosted]:
        return Worker(factory, {**cache_environment(self._scratch), **environment})


@contextmanager
def open_machines(cluster: str | None, scratch: Path) -> Iterator[Machines]:
    if cluster is None:
        yield ThisMachine(scratch)
        return
    try:
        from tuner.backends.cluster import open_cluster
    except ModuleNotFoundError as error:
        if error.name != "ray":
            raise
        raise MachineError(
            "--cluster needs Ray. Install iree-tuner with its `cluster` extra on every node."
        ) from error
    with open_cluster(cluster) as machines:
        yield machines
