import typer

from benchmarks import (
    chart,
    coverage,
    cpu_layouts,
    dashboard,
    deadlock,
    decode,
    families,
    gate,
    headline,
    models,
    sanitizer,
    scaling,
    screenshot,
    shape_log,
    soak,
    spaces,
    stages,
    timer,
    triton,
    tuning,
    unaligned,
)
from benchmarks.search import compare, fresh, record

app = typer.Typer(no_args_is_help=True, add_completion=False)
for passing_on in headline.headline, families.families, decode.decode, unaligned.unaligned:
    app.command(context_settings={"ignore_unknown_options": True})(passing_on)
for command in (
    triton.triton,
    chart.chart,
    sanitizer.sanitizer,
    models.step,
    models.preset,
    models.llama,
    models.listing,
    shape_log.shape_log,
    dashboard.dashboard,
    screenshot.screenshot,
    tuning.throughput,
    tuning.cpu,
    cpu_layouts.cpu_layouts,
    tuning.memory,
    timer.timer,
    spaces.enumeration,
    spaces.legality,
    record.record,
    compare.search,
    fresh.fresh,
    scaling.cluster,
    soak.soak,
    stages.stages,
    stages.compile_time,
    coverage.coverage,
    gate.gate,
    gate.gate_time,
    deadlock.deadlock,
):
    app.command()(command)

if __name__ == "__main__":
    app(prog_name="scripts/bench")
