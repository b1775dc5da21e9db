"""Chooses the nodes and the devices that a run uses, and says why it refuses the others."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError

from tuner.backends.cluster import nodes
from tuner.backends.cluster.builder import ClusterBuilder
from tuner.backends.cluster.device_actor import DeviceActor, RemoteWorker
from tuner.backends.cluster.nodes import Node
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import HOST
from tuner.device.discovery import CPU_DRIVERS, Device, can_run, choose_devices, find_devices
from tuner.errors import InputError, MachineError

Key = TypeVar("Key")

_ANSWER_TIMEOUT_S = 60
_CLEANUP_TIMEOUT_S = 5
_QUEUED_SHARE = 0.25  # beyond one trial for each core, so that none waits for the driver


class NodePool:
    """A cluster's `Machines`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.notes: list[str] = []
        self._actors: dict[Device, DeviceActor] = {}
        self._opened: list[Node] = []

    def close(self) -> None:
        """Removes what the run left on the nodes."""
        for actor in self._actors.values():
            actor.close()
        living = nodes.living()
        left = (node for node in self._opened if node.id in living)
        tasks = [_start(nodes.remove_folder, node.id, node.scratch) for node in left]
        ray.wait(tasks, num_returns=len(tasks), timeout=_CLEANUP_TIMEOUT_S)

    def trial_jobs(self, jobs: int) -> int:
        return math.ceil((1 + _QUEUED_SHARE) * sum(node.cores for node in self.nodes))

    def open_trial_builder(self, stock: KernelBuilder, jobs: int) -> ClusterBuilder:
        return ClusterBuilder(self.nodes, stock.toolchain, stock.timeout_s)

    def open_worker(
        self, device: Device, factory: Callable[[], Key], environment: Mapping[str, str]
    ) -> RemoteWorker[Key]:
        return RemoteWorker(self._actors[device], factory, environment)

    def choose_devices(self, uris: Sequence[str], target: str | None) -> list[Device]:
        """Every GPU of the commonest model that can run the target, or else each node's CPU."""
        if len(uris) > 1 or any(uri.strip().lower() not in CPU_DRIVERS for uri in uris):
            raise InputError(
                "On a cluster, Ray hands out the GPUs, and --device may only be one of "
                f"{' and '.join(CPU_DRIVERS)}. To use fewer GPUs, give `ray start` --num-gpus."
            )
        self.nodes = self._opened = self._open_nodes()
        has_gpus = any(node.gpus for node in self.nodes)
        if uris or target == HOST or not (target or has_gpus):
            # The driver compiles for its own CPU too, so that is the model.
            (own,) = choose_devices(find_devices(), uris or CPU_DRIVERS[:1], target)
            self._keep(self._open_actors(own.uri), own.label)
            # So does each node, and the CPU of one that did not answer may be another.
            self.nodes = [actor.node for actor in self._actors.values()]
        else:
            found = self._open_actors(None)
            able = Counter(gpu.label for gpu in found if not target or can_run(gpu, target))
            self._keep(found, max(able, key=able.__getitem__, default=f"a GPU for {target}"))
        if not (self._actors and any(node.cores for node in self.nodes)):
            lack = "a core to compile on" if self._actors else f"a device for {target or 'tuning'}"
            raise MachineError(" ".join([f"No node of the cluster has {lack}.", *self.notes]))
        return list(self._actors)

    def _open_nodes(self) -> list[Node]:
        records, own = nodes.living(), nodes.software()
        names = {key: f"{record['NodeName']} ({key[:6]})" for key, record in records.items()}
        versions = self._answers({key: _start(nodes.software, key) for key in records}, names)
        for key, found in versions.items():
            if found != own:
                self._refuse(names[key], f"it has {found}, and this machine has {own}")
        opening = {key: _start(nodes.open_folder, key) for key in versions if versions[key] == own}
        counts = {key: Counter(records[key]["Resources"]) for key in opening}
        return [
            Node(key, names[key], int(counts[key]["CPU"]), int(counts[key]["GPU"]), folder)
            for key, folder in self._answers(opening, names).items()
        ]

    def _open_actors(self, cpu_uri: str | None) -> dict[Device, DeviceActor]:
        """One for each GPU, unless a CPU's driver is named."""
        names = {
            DeviceActor(node, cpu_uri): node.name if cpu_uri else f"{node.name}, GPU {ordinal}"
            for node in self.nodes
            for ordinal in range(1 if cpu_uri else node.gpus)
        }
        found = self._answers({actor: actor.device for actor in names}, names)
        for actor in names.keys() - found.keys():
            actor.close()
        return {
            replace(device, node=actor.node.id, place=names[actor]): actor
            for actor, device in found.items()
        }

    def _keep(self, found: Mapping[Device, DeviceActor], label: str) -> None:
        """A node with no such device still compiles, unless it has another kind."""
        for device, actor in found.items():
            if device.label == label:
                self._actors[device] = actor
            else:
                self._refuse(device.place, f"it has {device.label}, and the run is for {label}")
                actor.close()
        refused = {device.node for device in found} - {device.node for device in self._actors}
        self.nodes = [node for node in self.nodes if node.id not in refused]

    def _answers(self, tasks: Mapping[Key, Any], names: Mapping[Key, str]) -> dict[Key, Any]:
        """Of those that give one."""
        ready, _ = ray.wait(list(tasks.values()), num_returns=len(tasks), timeout=_ANSWER_TIMEOUT_S)
        answers = {}
        for key, task in tasks.items():
            if task not in ready:
                self._refuse(names[key], f"it was busy or silent for {_ANSWER_TIMEOUT_S} s")
                continue
            try:
                answers[key] = ray.get(task)
            except RayError as error:
                self._refuse(names[key], f"iree-tune does not run there ({nodes.cause_of(error)})")
        return answers

    def _refuse(self, name: str, why: str) -> None:
        self.notes.append(f"Refusing node {name}: {why}.")


def _start(task: Callable[..., object], node_id: str, *arguments: object) -> Any:
    options = {"num_cpus": 0, "max_retries": 0, **nodes.placement_on([node_id])}
    return ray.remote(task).options(**options).remote(*arguments)
