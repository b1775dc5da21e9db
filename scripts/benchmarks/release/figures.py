"""The saved figures: a JSON file for each section, which also says where it was measured."""

import json
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from tuner.compiler.iree_compile import iree_version
from tuner.errors import InputError, MachineError
from tuner.system import host
from tuner.system.files import write_atomically

ROOT = Path(__file__).parents[3]
FOLDER = Path("docs/figures")  # within it

Json = dict[str, Any]
Figures = Mapping[str, Json]  # by section


def save(folder: Path, section: str, figures: Json) -> None:
    write_atomically(folder / f"{section}.json", json.dumps(figures, indent=1) + "\n")


def load(folder: Path) -> dict[str, Json]:
    return {file.stem: json.loads(file.read_bytes()) for file in sorted(folder.glob("*.json"))}


def checked_out_commit() -> str:
    if commit := _output("git", "-C", str(ROOT), "describe", "--always", "--dirty", "--exclude=*"):
        return commit
    raise InputError("This copy is not a git checkout. Name its commit with --commit.")


def provenance(commit: str, gpu: int | None) -> Json:
    """`gpu` is the index of the NVIDIA GPU that is measured on, if one is."""
    found = {"commit": commit, "date": datetime.now(UTC).date().isoformat()}
    machine = {"cpu": host.cpu_name(), "cores": host.core_count()}
    software = {"IREE": iree_version()}
    if gpu is not None:
        query = f"--id={gpu}", "--query-gpu=name,driver_version", "--format=csv,noheader"
        if not (answer := _output("nvidia-smi", *query)):
            raise MachineError("nvidia-smi shows no GPU. For the CPU's figures, add --cpu.")
        machine["gpu"], software["driver"] = answer.split(", ")
        software |= {"PyTorch": _version("torch"), "Triton": _version("triton")}
    return found | machine | {"software": software}


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise MachineError(f"The GPU's figures need {package}: pip install '.[vendor]'") from None


def _output(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
