"""Reads kernel durations from NVIDIA's CUPTI library, where it is installed."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, POINTER, byref, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

_CONCURRENT_KERNEL = 10
_FORCED_FLUSH = 1
_BUFFER_WORDS = 2**15

Span = tuple[int, int]  # a kernel's start and end

_BufferRequested = CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_BufferCompleted = CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class _KernelRecord(ctypes.Structure):
    """The head of `CUpti_ActivityKernel`, which is the same in CUDA 12 and 13."""

    _fields_ = (
        ("kind", c_uint32),
        ("launch_settings", c_uint32 * 3),
        ("start_ns", c_uint64),
        ("end_ns", c_uint64),
    )


class Cupti:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._lent: dict[int, ctypes.Array[c_uint64]] = {}
        self._spans: list[Span] = []
        self._callbacks = _BufferRequested(self._lend), _BufferCompleted(self._collect)

    @staticmethod
    def start() -> "Cupti | None":
        """Starts tracing with the first copy of the library that works with this driver."""
        for path in _library_paths():
            try:
                cupti = Cupti(ctypes.CDLL(path))
            except OSError:
                continue
            if cupti._enable():
                return cupti
        return None

    def kernel_spans_ns(self, action: Callable[[], object]) -> list[Span]:
        """The kernels that `action` runs and waits for, in order."""
        self._take_spans()  # those of earlier work
        action()
        return self._take_spans()

    def _take_spans(self) -> list[Span]:
        self._library.cuptiActivityFlushAll(_FORCED_FLUSH)
        spans, self._spans = sorted(self._spans), []
        return spans

    def _enable(self) -> bool:
        return not (
            self._library.cuptiActivityRegisterCallbacks(*self._callbacks)
            or self._library.cuptiActivityEnable(_CONCURRENT_KERNEL)
        )

    def _lend(self, address: Any, size: Any, max_records: Any) -> None:
        buffer = (c_uint64 * _BUFFER_WORDS)()
        self._lent[ctypes.addressof(buffer)] = buffer
        address[0], size[0], max_records[0] = ctypes.addressof(buffer), ctypes.sizeof(buffer), 0

    def _collect(self, _context: int, _stream: int, address: int, _size: int, used: int) -> None:
        cursor = POINTER(_KernelRecord)()
        next_record = self._library.cuptiActivityGetNextRecord
        while not next_record(c_void_p(address), c_size_t(used), byref(cursor)):
            record = cursor.contents
            if record.kind == _CONCURRENT_KERNEL and record.end_ns > record.start_ns > 0:
                self._spans.append((record.start_ns, record.end_ns))
        del self._lent[address]


def _library_paths() -> Iterator[str]:
    """NVIDIA's wheels, then the CUDA toolkit, then the loader's own search."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    for folder in map(Path, sys.path):
        yield from map(str, sorted(folder.glob("nvidia/*/lib/libcupti.so.1[23]")))
    for folder in (toolkit / "lib64", toolkit / "extras/CUPTI/lib64"):
        yield from map(str, sorted(folder.glob("libcupti.so.1[23]")))
    yield from ("libcupti.so.13", "libcupti.so.12")
