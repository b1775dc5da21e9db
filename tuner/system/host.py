"""What this machine can give to the tuner."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

from tuner.errors import MachineError

DISK_FULL = "The disk is full. Free some space, or point TMPDIR at another disk."
_LEAST_FREE_BYTES = 2**20
_NETWORK_FILES = {"nfs", "nfs4", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs"}
_NETWORK_FILES |= {"panfs", "wekafs", "fuse.ceph-fuse", "fuse.glusterfs", "fuse.sshfs"}


def core_count() -> int:
    cores = len(os.sched_getaffinity(0))
    quota = _read("/sys/fs/cgroup/cpu.max").split()
    if quota and quota[0].isdigit():
        cores = min(cores, max(1, int(quota[0]) // int(quota[1])))
    return cores


def memory_bytes() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = _read("/sys/fs/cgroup/memory.max").strip()
    return min(physical, int(limit)) if limit.isdigit() else physical


def cpu_name() -> str:
    fields = (line.partition(":") for line in _read("/proc/cpuinfo").splitlines())
    names = (value.strip() for key, _, value in fields if key.strip() == "model name")
    return next(names, platform.machine())


def require_disk_space() -> None:
    """For after a failure. Tools tell of a full disk in many ways, and some only crash."""
    if is_disk_full(Path(tempfile.gettempdir())):
        raise MachineError(DISK_FULL)


def is_disk_full(folder: Path) -> bool:
    return folder.is_dir() and shutil.disk_usage(folder).free < _LEAST_FREE_BYTES


def is_on_network(path: Path) -> bool:
    """Whether other machines may have the same file open."""
    mounts = (line.split() for line in _read("/proc/self/mounts").splitlines())
    kinds = {Path(folder.replace(r"\040", " ")): kind for _, folder, kind, *_ in mounts}
    real = path.resolve()
    mount = next(filter(kinds.__contains__, (real, *real.parents)), real)
    return kinds.get(mount) in _NETWORK_FILES


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "iree-tune"


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
