"""The actor that holds one device of a cluster, and the workers that it runs for the driver."""

import functools
import itertools
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic

import ray
from ray.exceptions import RayError

from tuner.backends.cluster.file_transfer import Inbox, Outbox
from tuner.backends.cluster.nodes import Node, cause_of, placement_on
from tuner.compiler.ptx_cache import cache_environment
from tuner.device.discovery import Device, choose_devices, find_devices
from tuner.errors import DeviceLostError, MachineError
from tuner.system.worker import Hosted, Method, P, Result, Worker, WorkerError

_CALLS_AT_ONCE = 8  # so that a worker can be stopped in the middle of a call

_worker_keys = itertools.count()


class _Host(Inbox):
    """Runs on the node. Its workers are processes of their own, so a kernel cannot end it."""

    def __init__(self, scratch: Path) -> None:
        super().__init__(Path(tempfile.mkdtemp(dir=scratch)))
        self._environment = cache_environment(scratch)
        self._workers: dict[int, Worker[Any]] = {}

    def describe(self, cpu_uri: str | None) -> Device:
        """Ray shows an actor its own GPU alone."""
        device, *_ = choose_devices(find_devices(), [cpu_uri] if cpu_uri else [], None)
        if device.is_cpu and not cpu_uri:
            raise MachineError("IREE's runtime finds no GPU")
        return device

    def open(self, key: int, packed: bytes) -> None:
        factory, environment = self.unpack(packed)
        self._workers[key] = Worker(factory, self._environment | environment)

    def call(self, key: int, packed: bytes) -> object:
        timeout_s, method, args, kwargs = self.unpack(packed)
        try:
            return self._workers[key].call(timeout_s, method, *args, **kwargs)
        except WorkerError as error:
            return error  # as a value, since an exception means that the node has failed

    def stop(self, key: int) -> None:
        self._workers[key].stop()


class DeviceActor:
    """The driver's end of an actor."""

    def __init__(self, node: Node, cpu_uri: str | None) -> None:
        options = {"num_cpus": 0, "num_gpus": 0 if cpu_uri else 1, **placement_on([node.id])}
        actor: Any = ray.remote(_Host)
        self._actor = actor.options(max_concurrency=_CALLS_AT_ONCE, **options).remote(node.scratch)
        # A reference to the `Device`, which is not ready until Ray has a GPU free.
        self.node, self.device = node, self._actor.describe.remote(cpu_uri)
        append, remove = (functools.partial(self.request, name) for name in ("append", "remove"))
        self.outbox = Outbox(append, remove)

    def request(self, method: str, *arguments: object) -> Any:
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except RayError as error:
            raise DeviceLostError(f"its node is lost ({cause_of(error)})") from error

    def close(self) -> None:
        ray.kill(self._actor)


class RemoteWorker(Generic[Hosted]):
    """As a `Worker`, but a call raises `DeviceLostError` once the node is gone."""

    def __init__(
        self, actor: DeviceActor, factory: Callable[[], Hosted], environment: Mapping[str, str]
    ) -> None:
        self._actor, self._key = actor, next(_worker_keys)
        self._settings = factory, dict(environment)
        self._is_open = self._is_closed = False

    def call(
        self,
        timeout_s: float | None,
        method: Method[Hosted, P, Result],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Result:
        if self._is_closed:
            raise WorkerError("the run was stopped")
        if not self._is_open:
            self._request("open", self._settings)
            self._is_open = True
        result: Result | WorkerError = self._request("call", (timeout_s, method, args, kwargs))
        if isinstance(result, WorkerError):
            raise result
        return result

    def stop(self) -> None:
        if self._is_open:
            with suppress(DeviceLostError):
                self._actor.request("stop", self._key)

    def close(self) -> None:
        self._is_closed = True
        self.stop()

    def _request(self, method: str, message: object) -> Any:
        return self._actor.request(method, self._key, self._actor.outbox.pack(message))
