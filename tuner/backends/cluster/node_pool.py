"""Chooses the nodes and the devices that a run uses, and says why it refuses the others."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError

from tuner.backends.cluster.device_actor import Station
from tuner.backends.cluster.nodes import (
    Node,
    cause_of,
    living_nodes,
    open_folder,
    placement_on,
    remove_folder,
    software,
)
from tuner.compiler.toolchain import HOST
from tuner.device.discovery import CPU_DRIVERS, Device, can_run, choose_devices, find_devices
from tuner.errors import InputError, MachineError

Key = TypeVar("Key")

_ANSWER_TIMEOUT_S = 60
_CLEANUP_TIMEOUT_S = 5


class Roster:
    """Leaving its `with` block removes what the run left on the nodes."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.stations: dict[Device, Station] = {}
        self.refusals: list[str] = []
        self._opened: list[Node] = []

    def __enter__(self) -> "Roster":
        return self

    def __exit__(self, *_: object) -> None:
        for station in self.stations.values():
            station.close()
        living = living_nodes()
        tasks = [_start(remove_folder, e.id, e.scratch) for e in self._opened if e.id in living]
        ray.wait(tasks, num_returns=len(tasks), timeout=_CLEANUP_TIMEOUT_S)

    def enlist(self, uris: Sequence[str], target: str | None) -> None:
        """Every GPU of the commonest model that can run the target, or else each node's CPU."""
        if len(uris) > 1 or any(each.strip().lower() not in CPU_DRIVERS for each in uris):
            raise InputError(
                "On a cluster, Ray hands out the GPUs, and --device may only be one of "
                f"{' and '.join(CPU_DRIVERS)}. To use fewer GPUs, give `ray start` --num-gpus."
            )
        self.nodes = self._opened = self._open_nodes()
        has_gpus = any(each.gpus for each in self.nodes)
        if uris or target == HOST or not (target or has_gpus):
            # The driver compiles for its own CPU too, so that is the model.
            (own,) = choose_devices(find_devices(), uris or CPU_DRIVERS[:1], target)
            self._keep(self._open_stations(own.uri), own.label)
            # So does each node, and the CPU of one that did not answer may be another.
            self.nodes = [n for n in self.nodes if any(n.id == d.node for d in self.stations)]
        else:
            found = self._open_stations(None)
            able = Counter(each.label for each in found if not target or can_run(each, target))
            self._keep(found, max(able, key=able.__getitem__, default=f"a GPU for {target}"))
        if not (self.stations and any(each.cores for each in self.nodes)):
            lack = "a core to compile on" if self.stations else f"a device for {target or 'tuning'}"
            raise MachineError(" ".join([f"No node of the cluster has {lack}.", *self.refusals]))

    def _open_nodes(self) -> list[Node]:
        records = living_nodes()
        names = {key: f"{each['NodeName']} ({key[:6]})" for key, each in records.items()}
        alike = []
        for key, found in self._answers({e: _start(software, e) for e in records}, names).items():
            if found == software():
                alike.append(key)
            else:
                self._refuse(names[key], f"it has {found}, and this machine has {software()}")
        folders = self._answers({key: _start(open_folder, key) for key in alike}, names)
        counts = {key: Counter(records[key]["Resources"]) for key in folders}
        return [
            Node(key, names[key], int(counts[key]["CPU"]), int(counts[key]["GPU"]), folder)
            for key, folder in folders.items()
        ]

    def _open_stations(self, cpu_uri: str | None) -> dict[Device, Station]:
        """One for each GPU, unless a CPU's driver is named."""
        names = {
            Station(node, cpu_uri): node.name if cpu_uri else f"{node.name}, GPU {ordinal}"
            for node in self.nodes
            for ordinal in range(1 if cpu_uri else node.gpus)
        }
        found = self._answers({each: each.describe() for each in names}, names)
        for station in names.keys() - found.keys():
            station.close()
        return {
            replace(device, node=station.node.id, place=names[station]): station
            for station, device in found.items()
        }

    def _keep(self, found: Mapping[Device, Station], label: str) -> None:
        """A node with no such device still compiles, unless it has another kind."""
        self.stations = {each: found[each] for each in found if each.label == label}
        for device in (each for each in found if each not in self.stations):
            self._refuse(device.place, f"it has {device.label}, and the run is for {label}")
            found[device].close()
        refused = {each.node for each in found} - {each.node for each in self.stations}
        self.nodes = [each for each in self.nodes if each.id not in refused]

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
                self._refuse(names[key], f"iree-tune does not run there ({cause_of(error)})")
        return answers

    def _refuse(self, name: str, why: str) -> None:
        self.refusals.append(f"Refusing node {name}: {why}.")


def _start(task: Callable[..., object], node_id: str, *arguments: object) -> Any:
    options = {"num_cpus": 0, "max_retries": 0, **placement_on([node_id])}
    return ray.remote(task).options(**options).remote(*arguments)
