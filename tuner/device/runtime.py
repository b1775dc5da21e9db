"""The few things that the tuner asks of IREE's runtime."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import iree.runtime as rt
import ml_dtypes
import numpy as np

from tuner.program.element_types import Array

_ELEMENT_TYPES = {
    np.dtype(np.bool_): rt.HalElementType.BOOL_8,
    np.dtype(ml_dtypes.bfloat16): rt.HalElementType.BFLOAT_16,
    **{np.dtype(f"f{n // 8}"): getattr(rt.HalElementType, f"FLOAT_{n}") for n in (16, 32, 64)},
    **{np.dtype(f"i{n // 8}"): getattr(rt.HalElementType, f"INT_{n}") for n in (8, 16, 32, 64)},
}

Value: TypeAlias = "int | float | rt.HalBufferView"


class Runtime:
    def __init__(self, uri: str) -> None:
        self._device = rt.get_driver(uri.partition(":")[0]).create_device_by_uri(uri)
        if uri.startswith("local-task"):
            _stop_preempting_workers()
        self._instance = rt.VmInstance()
        self._hal = rt.create_hal_module(self._instance, self._device)

    def load(self, binary: bytes | Path, parameters: Sequence[tuple[str, Path]] = ()) -> "Program":
        """`parameters` are files of weights, each with its scope."""
        modules = [self._hal]
        indices: dict[str, rt.ParameterIndex] = defaultdict(rt.ParameterIndex)
        for scope, file in parameters:
            indices[scope].load(str(file))
        if providers := [index.create_provider(scope) for scope, index in indices.items()]:
            modules.append(rt.create_io_parameters_module(self._instance, *providers))
        if isinstance(binary, Path):
            module = rt.VmModule.mmap(self._instance, str(binary))
        else:
            module = rt.VmModule.copy_buffer(self._instance, binary)
        return Program(module, rt.VmContext(self._instance, [*modules, module]))

    def upload(self, array: Array) -> rt.HalBufferView:
        """Other types go as plain bits."""
        bits = np.require(array, requirements="C").view(f"i{array.itemsize}")
        return self._device.allocator.allocate_buffer_copy(
            memory_type=rt.MemoryType.DEVICE_LOCAL,
            allowed_usage=rt.BufferUsage.DEFAULT,
            device=self._device,
            buffer=bits,
            element_type=_ELEMENT_TYPES.get(array.dtype, _ELEMENT_TYPES[bits.dtype]),
        )

    def download(self, view: rt.HalBufferView) -> Array:
        if view.element_type == int(rt.HalElementType.BFLOAT_16):  # which the bindings cannot map
            bits = rt.HalBufferView(view.get_buffer(), view.shape, rt.HalElementType.INT_16)
            return np.asarray(self.download(bits).view(ml_dtypes.bfloat16))
        return np.array(rt.DeviceArray(self._device, view).to_host())

    def copy(self, source: rt.HalBufferView, target: rt.HalBufferView) -> None:
        semaphore = self._device.create_semaphore(0)
        start, done = rt.HalFence.create_at(semaphore, 0), rt.HalFence.create_at(semaphore, 1)
        self._device.queue_copy(source.get_buffer(), target.get_buffer(), start, done)
        done.wait()


class Program:
    def __init__(self, module: rt.VmModule, context: rt.VmContext) -> None:
        self._module, self._context = module, context

    def call(self, name: str, *values: Value) -> list[Any]:
        arguments, results = rt.VmVariantList(len(values)), rt.VmVariantList(1)
        for value in values:
            if isinstance(value, int):
                arguments.push_int(value)
            elif isinstance(value, float):
                arguments.push_float(value)
            else:
                arguments.push_ref(value)
        self._context.invoke(self._module.lookup_function(name), arguments, results)
        found = map(results.get_variant, range(len(results)))
        return [out.deref(rt.HalBufferView) if isinstance(out, rt.VmRef) else out for out in found]


def _stop_preempting_workers() -> None:
    """A caller that wakes on a worker's core can spin there until the scheduler's next tick.

    That adds milliseconds to a launch. Under this policy, the calling thread waits its turn.
    """
    with contextlib.suppress(OSError):  # some sandboxes have no other policy
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
