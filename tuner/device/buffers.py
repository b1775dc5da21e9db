"""A workload's buffers on the device: resetting the outputs, and checking them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import iree.runtime as rt
import numpy as np

from tuner.device.runtime import Program, Runtime, Value
from tuner.device.workload import (
    BOUND_TYPE,
    POISON,
    ROW_ELEMENTS,
    BufferData,
    Workload,
    checked_rows,
)
from tuner.program.element_types import BUFFER_TYPES, Array


@dataclass(frozen=True)
class _Checked:
    data: BufferData
    current: rt.HalBufferView
    initial: rt.HalBufferView
    expected: rt.HalBufferView
    bounds: rt.HalBufferView


Snapshot = list[_Checked]


class DeviceBuffers:
    def __init__(
        self, runtime: Runtime, workload: Workload, checkers: Mapping[str, Program]
    ) -> None:
        self._runtime, self._checkers = runtime, checkers
        self._outputs: list[_Checked] = []
        self.exact: Snapshot = []  # the very bits that every kernel must give, if any
        self.arguments: list[Value] = list(workload.scalars)
        for data in workload.buffers:
            if data.expected is None:
                self.arguments.append(runtime.upload(_repeated(data)))
                continue
            initial = _in_rows(data.initial, data.elements, data.element_type)
            expected = _in_rows(data.expected.file, data.elements, data.element_type)
            bounds = _in_rows(data.expected.bounds, data.elements, BOUND_TYPE)
            current, *others = map(runtime.upload, (initial, initial, expected, bounds))
            self._outputs.append(_Checked(data, current, *others))
            self.arguments.append(current)
        if self._outputs and not self.count_wrong_elements():
            raise RuntimeError("the result check passes outputs that no kernel has written")

    def reset_outputs(self) -> None:
        for output in self._outputs:
            self._runtime.copy(output.initial, output.current)

    def count_wrong_elements(self) -> int:
        return sum(map(self._count_wrong_in, self._outputs))

    def snapshot(self) -> Snapshot:
        """What the outputs hold now, as something to expect of them to the bit."""
        upload, download = self._runtime.upload, self._runtime.download
        return [replace(out, expected=upload(download(out.current))) for out in self._outputs]

    def count_changed_elements(self, snapshot: Snapshot) -> int:
        return sum(self._count_wrong_in(output, to_the_bit=True) for output in snapshot)

    def download_outputs(self) -> list[Array]:
        return list(map(self._download, self._outputs))

    def _download(self, output: _Checked) -> Array:
        bits = self._runtime.download(output.current).ravel()[: output.data.elements]
        return bits.view(BUFFER_TYPES[output.data.element_type])

    def _count_wrong_in(self, output: _Checked, to_the_bit: bool = False) -> int:
        (by_row,) = self._checkers[output.data.element_type].call(
            "check", output.current, output.expected, output.bounds, int(to_the_bit)
        )
        return int(self._runtime.download(by_row).sum())


def _repeated(data: BufferData) -> Array:
    contents, size = np.fromfile(str(data.initial), np.uint8), data.elements * data.element_bytes
    return contents if len(contents) == size else np.resize(contents, size)


def _in_rows(file: Path | None, elements: int, element_type: str) -> Array:
    size = np.dtype(BUFFER_TYPES[element_type]).itemsize
    rows = np.full((checked_rows(elements), ROW_ELEMENTS * size), POISON, np.uint8)
    if file is not None:
        with file.open("rb") as contents:
            contents.readinto(rows.data)
    return rows.view(f"i{size}")
