"""A workload's buffers on the device: resetting the outputs, and checking them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import iree.runtime as rt
import numpy as np
from numpy.typing import NDArray

from tuner.device.runtime import Runtime
from tuner.device.workload import (
    POISON,
    ROW_ELEMENTS,
    BufferData,
    Expectation,
    Workload,
    checked_rows,
)


@dataclass(frozen=True)
class _Output:
    position: int
    initial: rt.HalBufferView
    expected: rt.HalBufferView
    expectation: Expectation


class DeviceBuffers:
    def __init__(self, runtime: Runtime, workload: Workload) -> None:
        self._runtime = runtime
        self._checker = runtime.load(workload.checker)
        self._outputs: list[_Output] = []
        self.arguments: list[rt.HalBufferView] = []
        for position, data in enumerate(workload.buffers):
            if data.expected is None:
                self.arguments.append(runtime.upload(np.fromfile(str(data.initial), np.uint8)))
                continue
            initial = _in_rows(data, data.initial)
            self.arguments.append(runtime.upload(initial))
            expected = runtime.upload(_in_rows(data, data.expected.file))
            self._outputs.append(
                _Output(position, runtime.upload(initial), expected, data.expected)
            )
        if not self.count_wrong_elements():
            raise RuntimeError("the result check passes outputs that no kernel has written")

    def reset_outputs(self) -> None:
        for output in self._outputs:
            self._runtime.copy(output.initial, self.arguments[output.position])

    def count_wrong_elements(self) -> int:
        return sum(map(self._count_wrong_in, self._outputs))

    def snapshot(self) -> list[_Output]:
        """What the outputs hold now, as something to expect of them to the bit."""
        exact = []
        for output in self._outputs:
            current = self.arguments[output.position]
            copy = self._runtime.upload(self._runtime.download(current))
            # No error is within a negative tolerance, so any other bits count.
            to_the_bit = replace(output.expectation, relative_tolerance=0, absolute_tolerance=-1)
            exact.append(replace(output, expected=copy, expectation=to_the_bit))
        return exact

    def count_changed_elements(self, snapshot: list[_Output]) -> int:
        return sum(map(self._count_wrong_in, snapshot))

    def _count_wrong_in(self, output: _Output) -> int:
        by_row = self._checker.call(
            f"check_{output.position}",
            self.arguments[output.position],
            output.expected,
            float(output.expectation.relative_tolerance),
            float(output.expectation.absolute_tolerance),
        )
        return int(self._runtime.download(by_row).sum())


def _in_rows(data: BufferData, file: Path | None) -> NDArray[Any]:
    rows = np.full(
        (checked_rows(data.elements), ROW_ELEMENTS * data.element_bytes), POISON, np.uint8
    )
    if file is not None:
        with file.open("rb") as contents:
            contents.readinto(rows.data)
    return rows.view(f"i{data.element_bytes}")
