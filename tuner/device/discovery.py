"""Finds this machine's devices, and chooses the ones to tune on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import iree.runtime as rt

from tuner.compiler.toolchain import HOST, Toolchain, canonical_target
from tuner.errors import InputError, MachineError, suggestion
from tuner.system import host
from tuner.system.cuda_driver import CudaDriver

_GPU_DRIVERS = ("cuda", "hip")
_ONE_CORE = "local-sync"
CPU_DRIVERS = ("local-task", _ONE_CORE)


@dataclass(frozen=True)
class Device:
    uri: str
    model: str
    arch: str
    units: int  # SMs, CUs or cores
    memory_bytes: int | None
    uuid: str = ""
    node: str = ""  # its id in a cluster
    place: str = ""  # tells it from others with the same URI

    @property
    def name(self) -> str:
        return f"{self.uri} [{self.place}]" if self.place else self.uri

    @property
    def target(self) -> str:
        return canonical_target(self.arch)

    @property
    def label(self) -> str:
        """Devices with one label give comparable timings."""
        return f"{self.model} ({self.uri}, cores: {self.units})" if self.is_cpu else self.model

    @property
    def is_cpu(self) -> bool:
        return self.arch == HOST


def find_devices() -> list[Device]:
    """Every GPU, then the CPU."""
    threaded = threaded_cpu()
    gpus = [device for driver in _GPU_DRIVERS for device in _find_gpus(driver)]
    return [*gpus, threaded, replace(threaded, uri=_ONE_CORE, units=1)]


def threaded_cpu() -> Device:
    return Device("local-task", host.cpu_name(), HOST, host.core_count(), host.memory_bytes())


def choose_devices(
    found: Sequence[Device], uris: Sequence[str], target: str | None
) -> list[Device]:
    """The named devices, or else all of the first model that can run the target."""
    if uris:
        named = Counter(_named(found, uri) for uri in uris)
        chosen = [worker for device, count in named.items() for worker in _workers(device, count)]
        if len({device.label for device in chosen}) > 1:
            names = " and ".join(device.uri for device in chosen)
            raise InputError(f"Timings from {names} cannot be compared. Name GPUs of one model.")
        if target and not can_run(chosen[0], target):
            raise InputError(
                f"{chosen[0].uri} cannot run code for {target}. Its target is {chosen[0].target}."
            )
        return chosen
    able = [device for device in found if target is None or can_run(device, target)]
    if not able:
        raise MachineError(
            f"No device here can run code for {target}. `iree-tune devices` lists the devices; "
            "`iree-tune candidates` needs none."
        )
    return [device for device in able if device.label == able[0].label]


def describe_gpu(uri: str, model: str, uuid: str, report: str) -> Device:
    """Reads the `- key: value` lines that IREE's CUDA and HIP drivers print for a device."""
    lines = (line.removeprefix("- ").partition(": ") for line in report.splitlines())
    facts = {key: value for key, _, value in lines}
    if uri.startswith("cuda"):
        arch = "sm_" + facts["gpu-compute-capability"].replace(".", "")
        return Device(uri, model, arch, int(facts["gpu-multiprocessor-count"]), None, uuid)
    arch = facts["gpu-arch-name"].partition(":")[0]
    megabytes = int(facts["memory-total-global-memory-size"].split()[0])
    return Device(uri, model, arch, int(facts["gpu-compute-unit-count"]), megabytes << 20, uuid)


def _find_gpus(driver_name: str) -> list[Device]:
    try:
        driver = rt.get_driver(driver_name)
        listed = driver.query_available_devices()
    except (RuntimeError, ValueError):  # the vendor's library or its kernel driver is missing
        return []
    devices = []
    for ordinal, info in enumerate(listed):
        report = driver.dump_device_info(info["device_id"])
        device = describe_gpu(f"{driver_name}://{ordinal}", info["name"], info["path"], report)
        if driver_name == "cuda":
            device = replace(device, memory_bytes=CudaDriver().memory_bytes(ordinal))
        devices.append(device)
    return devices


def _workers(device: Device, mentions: int) -> list[Device]:
    """Each mention of `local-sync` adds a worker, as it takes one core. Others are taken whole."""
    if device.uri != _ONE_CORE or mentions == 1:
        return [device]
    if mentions > host.core_count():
        raise InputError(
            f"{mentions} workers of {_ONE_CORE} would disturb one another on "
            f"{host.core_count()} cores. Name it fewer times."
        )
    return [replace(device, place=f"worker {index + 1}") for index in range(mentions)]


def _named(found: Sequence[Device], uri: str) -> Device:
    driver, _, path = uri.strip().lower().partition("://")
    if driver not in (*_GPU_DRIVERS, *CPU_DRIVERS):
        known = [*(f"{name}://0" for name in _GPU_DRIVERS), *CPU_DRIVERS]
        raise InputError(f"Unknown device '{uri}'. {suggestion(uri, known)}")
    for device in found:
        its_driver, _, ordinal = device.uri.partition("://")
        if driver == its_driver and path in ("", ordinal or "0", device.uuid.lower()):
            return device
    present = ", ".join(device.uri for device in found)
    raise MachineError(f"There is no device {uri} on this machine. It has {present}.")


def can_run(device: Device, target: str) -> bool:
    if Toolchain(target).driver == Toolchain(device.target).driver == "cuda":
        return int(target.removeprefix("sm_")) <= int(device.arch.removeprefix("sm_"))
    return device.target == target
