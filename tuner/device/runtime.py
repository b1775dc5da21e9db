"""The few things that the tuner asks of IREE's runtime."""

from typing import Any

import iree.runtime as rt
import numpy as np
from numpy.typing import NDArray


class Runtime:
    def __init__(self, uri: str) -> None:
        self._device = rt.get_driver(uri.partition(":")[0]).create_device_by_uri(uri)
        self._instance = rt.VmInstance()
        self._hal = rt.create_hal_module(self._instance, self._device)

    def load(self, binary: bytes) -> "Program":
        module = rt.VmModule.copy_buffer(self._instance, binary)
        return Program(module, rt.VmContext(self._instance, [self._hal, module]))

    def upload(self, bits: NDArray[Any]) -> rt.HalBufferView:
        return self._device.allocator.allocate_buffer_copy(
            memory_type=rt.MemoryType.DEVICE_LOCAL,
            allowed_usage=rt.BufferUsage.DEFAULT,
            device=self._device,
            buffer=bits,
            element_type=getattr(rt.HalElementType, f"INT_{8 * bits.itemsize}"),
        )

    def download(self, view: rt.HalBufferView) -> NDArray[Any]:
        return np.array(rt.DeviceArray(self._device, view).to_host())

    def copy(self, source: rt.HalBufferView, target: rt.HalBufferView) -> None:
        semaphore = self._device.create_semaphore(0)
        start, done = rt.HalFence.create_at(semaphore, 0), rt.HalFence.create_at(semaphore, 1)
        self._device.queue_copy(source.get_buffer(), target.get_buffer(), start, done)
        done.wait()


class Program:
    def __init__(self, module: rt.VmModule, context: rt.VmContext) -> None:
        self._module, self._context = module, context

    def call(self, name: str, *values: int | float | rt.HalBufferView) -> rt.HalBufferView | None:
        arguments, results = rt.VmVariantList(len(values)), rt.VmVariantList(1)
        for value in values:
            if isinstance(value, int):
                arguments.push_int(value)
            elif isinstance(value, float):
                arguments.push_float(value)
            else:
                arguments.push_ref(value)
        self._context.invoke(self._module.lookup_function(name), arguments, results)
        return results.get_as_object(0, rt.HalBufferView) if len(results) else None
