"""Leaves out the dispatches that this machine has too little memory to tune."""

from dataclasses import replace

from tuner.device.discovery import Device
from tuner.device.workload import device_bytes
from tuner.errors import OutOfMemoryError
from tuner.program.dispatch import Case, Dispatch, Found, Inventory, Skipped
from tuner.reference.fixture import reference_bytes
from tuner.system import host

_USABLE_MEMORY = 0.9


def within_memory(inventory: Inventory, device: Device) -> Inventory:
    """Refuses a shape that was asked for by name; in a model or a suite, skips the dispatch."""
    found: list[Dispatch | Skipped] = []
    for dispatch in inventory.tunable:
        shortage = _shortage(dispatch, device)
        is_named = any(site.source.shape and not site.source.in_suite for site in dispatch.sites)
        if shortage and is_named:
            raise OutOfMemoryError(
                f"{dispatch.name} is {shortage}. Tune a smaller shape, or on a larger machine."
            )
        others = tuple(case for case in dispatch.other_cases if not _shortage_at(case, device))
        found.append(
            Skipped.of(dispatch, shortage) if shortage else replace(dispatch, other_cases=others)
        )
    found += inventory.skipped
    # One with no cases is not profiled either.
    found = [
        replace(dispatch, cases=()) if _shortage(dispatch, device) else dispatch
        for dispatch in found
    ]
    return Inventory.of(found, inventory.models)


def _shortage(found: Found, device: Device) -> str | None:
    return next(filter(None, (_shortage_at(case, device) for case in found.cases)), None)


def _shortage_at(case: Case, device: Device) -> str | None:
    on_device = sum(
        device_bytes(argument.elements, argument.element_bytes, argument.is_output)
        for argument in case.arguments
    )
    on_host = reference_bytes(case.arguments) + (on_device if device.is_cpu else 0)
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
