"""A cluster's machines, and the tasks that open and close a run's folder on one."""

import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

import tuner
from tuner.compiler import iree_compile as compiler

_ID_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cores: int
    gpus: int
    scratch: Path  # on the node


def placement_on(ids: Iterable[str]) -> dict[str, Any]:
    return {"label_selector": {_ID_LABEL: f"in({','.join(ids)})"}}


def living() -> dict[str, dict[str, Any]]:
    """Ray's record of each one, by its id. The driver's own comes first."""
    own = own_node_id()
    records = sorted(ray.nodes(), key=lambda record: record["NodeID"] != own)  # type: ignore[no-untyped-call]
    return {record["NodeID"]: record for record in records if record["Alive"]}


def own_node_id() -> str:
    return str(ray.get_runtime_context().get_node_id())


def software() -> str:
    """Machines that differ in this could make different kernels of one config."""
    return f"IREE {compiler.iree_version()} and iree-tune {tuner.__version__}"


def open_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="iree-tune-"))


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def cause_of(error: RayError) -> str:
    """Ray's own message runs to many lines."""
    inner = getattr(error, "cause", None)
    lines = str(inner or error).strip().splitlines() or [type(error).__name__]
    return lines[-1].strip().rstrip(".") if inner else lines[0].rstrip(".")
