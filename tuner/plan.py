"""Settles what to work on and for which target, refusing bad input before any tuning."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from candidates.allowed import Allowed
from candidates.target import Target
from tuner import host
from tuner.compiler import Compiler, iree_version
from tuner.device.discovery import Device, choose_devices, find_devices
from tuner.dispatch import Dispatch, Inventory, Skipped
from tuner.errors import InputError
from tuner.extraction import extract
from tuner.inputs import read_inputs
from tuner.options import Options
from tuner.reference.fixture import reference_bytes
from tuner.store import Conditions
from tuner.toolchain import Toolchain, canonical_target, describe_target

_USABLE_MEMORY = 0.9
_OUTPUT_COPIES = 4  # the result, its poison, its expected value and its first run's


@dataclass(frozen=True)
class Plan:
    devices: Sequence[Device]
    toolchain: Toolchain
    target: Target
    allowed: Allowed
    inventory: Inventory
    scratch: Path
    extraction_s: float

    def conditions(self, dispatch: Dispatch, timer: str) -> Conditions:
        """What the store files this dispatch's results under."""
        target, flags = self.toolchain.target, self.toolchain.user_flags
        return Conditions(dispatch.ir, target, flags, self.devices[0].label, timer, iree_version())


@contextmanager
def make_plan(
    inputs: Sequence[str], options: Options, to_measure: bool, spec: Path | None = None
) -> Iterator[Plan]:
    """A plan that will not be measured needs no device, if its target is named.

    `spec` is where the spec will go.
    """
    with tempfile.TemporaryDirectory(prefix="iree-tune-") as folder, Compiler() as compiler:
        scratch = Path(folder)
        sources = read_inputs(inputs, scratch)
        name = None if options.target is None else canonical_target(options.target)
        if name:  # an unknown target is bad input, not a missing device
            describe_target(Toolchain(name), compiler)
        devices: Sequence[Device] = ()
        if to_measure or options.device or not name:
            devices = choose_devices(find_devices(), options.device, name)
        toolchain = Toolchain.create(name or devices[0].target, options.user_flags())
        units, arch = (devices[0].units, devices[0].arch) if devices else (None, None)
        target = describe_target(toolchain, compiler, units, arch)
        if spec:
            toolchain.check_spec_path(spec.absolute())

        start = time.monotonic()
        inventory = extract(sources, toolchain, target, options.jobs)
        seconds = time.monotonic() - start
        # Elsewhere there are no recipes, and so no TF32 to loosen a check for.
        allowed = options.allowed if toolchain.driver == "cuda" else Allowed(recipes=False)
        plan = Plan(devices, toolchain, target, allowed, inventory, scratch, seconds)
        yield _within_memory(plan) if to_measure else plan


def _within_memory(plan: Plan) -> Plan:
    """Refuses a shape that was asked for by name; in a model or a suite, skips the dispatch."""
    found: list[Dispatch | Skipped] = []
    for dispatch in plan.inventory.dispatches:
        shortage = _memory_shortage(dispatch, plan.devices[0])
        if shortage and any(
            each.source.shape and not each.source.in_suite for each in dispatch.sites
        ):
            raise InputError(f"{dispatch.name} is {shortage}. Tune a smaller shape.")
        found.append(Skipped.of(dispatch, shortage) if shortage else dispatch)
    return replace(plan, inventory=Inventory.of([*found, *plan.inventory.skipped]))


def _memory_shortage(dispatch: Dispatch, device: Device) -> str | None:
    on_device = sum(
        each.elements * each.element_bytes * (_OUTPUT_COPIES if each.is_output else 1)
        for each in dispatch.arguments
    )
    on_host = reference_bytes(dispatch.arguments) + (on_device if device.is_cpu else 0)
    limits = (
        (on_host, host.memory_bytes(), "the host"),
        (on_device, device.memory_bytes, device.uri),
    )
    for needed, available, place in limits:
        if available and needed > _USABLE_MEMORY * available:
            return (
                f"too large for memory: it needs {needed / 2**30:.1f} GiB, "
                f"and {place} has {available / 2**30:.1f}"
            )
    return None
