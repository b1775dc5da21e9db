"""Runs one batch of kernels under one of compute-sanitizer's tools, and reads its report."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.sanitizer.cases import Tool
from benchmarks.sanitizer.watched import FINISHED, WRONG
from tuner.compiler.ptx_cache import cache_environment

PROGRAM = "compute-sanitizer"

_OPTIONS = (
    "--print-limit=3",
    "--show-backtrace=device",
    "--report-api-errors=no",
    "--destroy-on-device-error=kernel",  # or IREE would wait for it forever
    "--force-blocking-launches",  # so that a kernel is reported on as soon as it ends
    "--kernel-name=kns=kernel",  # not the result check, which is IREE's own code
    "--max-connections=64",  # each run at a time takes one
)
_TOOL_OPTIONS = {
    Tool.memcheck: "--padding=4096",  # or a stray access could land in the next buffer
    Tool.racecheck: "--racecheck-num-workers=2",  # or each run would take every core
}
_SUMMARIES = {
    Tool.memcheck: r"ERROR SUMMARY: (\d+) error",
    Tool.racecheck: r"RACECHECK SUMMARY: \d+ hazards? displayed \((\d+) errors?, (\d+) warning",
}
# A summary also counts the tool's own troubles, such as a device that it cannot watch.
_FAULTS = {
    Tool.memcheck: r"Invalid __\w+__ (read|write)",
    Tool.racecheck: r"Race reported between|RACECHECK SUMMARY: [1-9]",
}


@dataclass(frozen=True)
class Report:
    tool: Tool
    output: str
    seconds: float = 0.0

    @property
    def errors(self) -> int | None:
        """With the warnings. None if the tool gave no summary."""
        summary = re.search(_SUMMARIES[self.tool], self.output)
        return sum(map(int, summary.groups())) if summary else None

    @property
    def names_a_fault(self) -> bool:
        """Only the tool's word counts: neither a wrong result nor a hang does."""
        return bool(re.search(_FAULTS[self.tool], self.output))

    @property
    def is_clean(self) -> bool:
        return self.errors == 0 and FINISHED in self.output and WRONG not in self.output


def run_tool(tool: Tool, device: str, batch: Path) -> Report:
    sanitize = PROGRAM, f"--tool={tool}", *_OPTIONS, _TOOL_OPTIONS[tool]
    command = [*sanitize, sys.executable, "-m", "benchmarks.sanitizer.watched", device, str(batch)]
    environment, start = os.environ | cache_environment(batch.parent), time.monotonic()
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    )
    return Report(tool, done.stdout, time.monotonic() - start)
