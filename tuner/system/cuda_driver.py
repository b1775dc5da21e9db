"""The two things that the tuner asks of NVIDIA's driver directly. Neither creates a context."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_void_p


class CudaDriver:
    def __init__(self) -> None:
        self._cuda = ctypes.CDLL("libcuda.so.1")
        self._cuda.cuInit(0)

    def memory_bytes(self, ordinal: int) -> int | None:
        device, size = c_int(), c_size_t()
        failed = self._cuda.cuDeviceGet(byref(device), ordinal)
        return None if failed or self._cuda.cuDeviceTotalMem_v2(byref(size), device) else size.value

    def compile_into_cache(self, ptx: bytes) -> None:
        """Needs CUDA_MODULE_LOADING=EAGER. Bad PTX is left for the device's own load to report."""
        library = c_void_p()
        if not self._cuda.cuLibraryLoadData(byref(library), ptx, None, None, 0, None, None, 0):
            self._cuda.cuLibraryUnload(library)
