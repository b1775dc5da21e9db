"""The CPU's gains on the GEMMs that are harder than the README's."""

import statistics

from benchmarks.tuning import tune

_SHAPES = (
    "gemm:512x1536x384,f32,nt",
    "gemm:512x1536x384,f32,tn",
    "gemm:512x1536x384,f32,tt",
    "gemm:500x1531x383,f32,nn",
    "gemm:500x1531x383,f32,nt",
    "gemm:256x512x4096,f32,nn",
)


def cpu_layouts(seed: int = 0) -> None:
    """The speed-ups on transposed, unaligned and deep GEMMs, with the default number of trials."""
    with tune(*_SHAPES, "--device=local-task", f"--seed={seed}") as run:
        results = run.report["dispatches"]
        for result in results:
            knobs = result["winner"]["knobs"] if result["winner"] else {}
            used = " ".join(f"{name}={value}" for name, value in knobs.items() if value)
            print(f"{result['name']}: {result['speedup']:.2f}x with {used or 'the default'}")
        mean = statistics.geometric_mean(result["speedup"] for result in results)
        print(f"geometric mean {mean:.2f}x in {run.wall_s:.0f} s")
