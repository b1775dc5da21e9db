"""Compiles trials as Ray tasks, on any node that the run accepts."""

import functools
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import ray
from ray.exceptions import RayError

from candidates.spec.writer import SpecEntry
from tuner.backends.cluster.nodes import Node, cause_of, living, own_node_id, placement_on
from tuner.compiler.iree_compile import STOPPED, Compiler
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.compiler.ptx_cache import PtxCache
from tuner.compiler.toolchain import Toolchain
from tuner.compiler.trial_builder import WarmBuilder
from tuner.errors import MachineError
from tuner.failures import Failure

_RETRIES = 4  # of a task whose node or process is lost, or whose node fails it
_POLL_S = 0.5


class ClusterBuilder:
    def __init__(
        self, nodes: Sequence[Node], toolchain: Toolchain, timeout_s: float | None
    ) -> None:
        self._nodes = {node.id: node for node in nodes if node.cores}
        self._settings = self._nodes, toolchain, timeout_s
        placement = placement_on(self._nodes)
        self._task = ray.remote(
            num_cpus=1, max_retries=_RETRIES, retry_exceptions=True, **placement
        )(_build)
        self._closed = threading.Event()

    def build(self, harness: str, entry: SpecEntry) -> Kernel | Failure:
        task = self._task.remote(*self._settings, harness, entry)
        while not ray.wait([task], timeout=_POLL_S)[0]:
            if self._closed.is_set():
                ray.cancel(task)
                return STOPPED
            if self._nodes.keys().isdisjoint(living()):
                raise MachineError("Every node that could compile is lost.")
        try:
            result: Kernel | Failure = ray.get(task)
        except RayError as error:
            raise MachineError(f"The cluster cannot compile: {cause_of(error)}.") from error
        return result

    def close(self) -> None:
        self._closed.set()


def _build(
    nodes: Mapping[str, Node],
    toolchain: Toolchain,
    timeout_s: float | None,
    harness: str,
    entry: SpecEntry,
) -> Kernel | Failure:
    node = nodes[own_node_id()]
    caches_ptx = toolchain.driver == "cuda" and node.gpus > 0
    kernel = _builder(toolchain, node.scratch, timeout_s, caches_ptx).build(harness, entry)
    return replace(kernel, node=node.id) if caches_ptx and isinstance(kernel, Kernel) else kernel


@functools.cache
def _builder(
    toolchain: Toolchain, scratch: Path, timeout_s: float | None, caches_ptx: bool
) -> WarmBuilder:
    """Ray keeps a process for many tasks of one driver, and ends it with that driver."""
    # Ray may hide the GPUs from a task that takes none. The PTX compiler must see what they are.
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        del os.environ["CUDA_VISIBLE_DEVICES"]
    ptx_cache = PtxCache(scratch, 1) if caches_ptx else None
    return WarmBuilder(KernelBuilder(toolchain, Compiler(), scratch, timeout_s, ptx_cache), 1)
