"""How `list` copes with very long shape files. It needs no device."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

Line = Callable[[int, int], str]  # takes the line's number, and a size that tells shapes apart


def _hipblaslt(_: int, size: int) -> str:
    return (
        f"hipblaslt-bench --api_method c -m 5120 -n {size} -k 1024 --lda 1024 --ldb 1024 "
        "--ldc 5120 --ldd 5120 --stride_a 0 --stride_b 0 --stride_c 0 --stride_d 0 "
        "--alpha 1.000000 --beta 0.000000 --transA T --transB N --batch_count 1 --a_type bf16_r "
        "--b_type bf16_r --c_type bf16_r --d_type bf16_r --scale_type f32_r --bias_type f32_r "
        "--compute_type f32_r"
    )


def _swept(number: int, size: int) -> str:
    return f"{_hipblaslt(number, size)} --algo_method index --solution_index {number}"


def _miopen(number: int, size: int) -> str:
    if number % 4 == 0:
        return "MIOpen(HIP): Command [LogCmdBNorm] ./bin/MIOpenDriver bnormfp16 -n 8 -c 64 -m 1"
    return (
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver convfp16 -n {size} -c 64 "
        "-H 14 -W 14 -k 64 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1"
    )


def _stamped(line: Line) -> Line:
    return lambda number, size: (
        f"2025-03-14T09:26:{number / 1e5:09.6f}Z [pid {4000 + number % 8}] {line(number, size)}"
    )


def _with_request_id(number: int, size: int) -> str:
    request = uuid.uuid5(uuid.NAMESPACE_OID, str(number))
    text = _hipblaslt(number, size) if number % 4 else f"Added a request of {size} tokens."
    return f"INFO [{request}] {text}"


def _mixed(number: int, size: int) -> str:
    if number % 4 == 3:
        return f"step {number}: loss {1 / number:.6f}, {size} tokens a second"
    return (_hipblaslt if number % 2 else _miopen)(number, size)


def _rocblas_trace(number: int, size: int) -> str:
    a, b, c = (hex(0x7F0000000000 + 512 * (number + each)) for each in range(3))
    return f"rocblas_sgemm,T,N,5120,{size},1024,1,{a},1024,{b},1024,0,{c},5120,atomics_allowed"


def _table(number: int, size: int) -> str:
    return f"call_{number},{size},5120,1024,f16" if number else "name,m,n,k,dtype"


_LOGS: dict[str, tuple[Line, str]] = {
    "hipblaslt": (_hipblaslt, "utf-8"),
    "hipblaslt-stamped": (_stamped(_hipblaslt), "utf-8"),
    "hipblaslt-stamped-utf16": (_stamped(_hipblaslt), "utf-16"),
    "hipblaslt-swept": (_swept, "utf-8"),
    "miopen-stamped": (_stamped(_miopen), "utf-8"),
    "mixed-stamped": (_stamped(_mixed), "utf-8"),
    "request-ids": (_with_request_id, "utf-8"),
    "rocblas-trace": (_rocblas_trace, "utf-8"),
    "table": (_table, "utf-8"),
}


def shape_log(lines: int = 1_000_000, shapes: int = 1000, only: str = "") -> None:
    """The time and peak memory of `list --json`, start-up included, for several kinds of log."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "shapes.log"
        for name, (line, encoding) in _LOGS.items():
            if only in name:
                sizes = random.Random(0)
                with path.open("w", encoding=encoding) as file:
                    file.writelines(f"{line(i, sizes.randint(1, shapes))}\n" for i in range(lines))
                print(f"{name} ({path.stat().st_size >> 20} MiB): {_measure(path)}", flush=True)


def _measure(path: Path) -> str:
    command = [sys.executable, "-m", "tuner", "list", str(path), "--json", "--target=gfx942"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        output = child.stdout.read()
        _, _, usage = os.wait4(child.pid, 0)
    seconds, listed = time.perf_counter() - start, json.loads(output)
    found, skipped = listed["dispatches"], listed["skipped"]
    calls, skipped_calls = (sum(each["calls"] for each in part) for part in (found, skipped))
    return (
        f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
        f"{usage.ru_maxrss >> 10} MiB; {calls:,} calls of {len(found):,} shapes, "
        f"and {skipped_calls:,} skipped"
    )
