import typer

from benchmarks import chart, deadlock, families, headline, screenshot, soak, triton
from benchmarks.sanitizer.command import sanitizer
from benchmarks.search import compare, record

app = typer.Typer(no_args_is_help=True, add_completion=False)
for passing_on in headline.headline, families.families:
    app.command(context_settings={"ignore_unknown_options": True})(passing_on)
for command in (
    triton.triton,
    chart.chart,
    compare.search,
    record.record,
    sanitizer,
    soak.soak,
    deadlock.deadlock,
    screenshot.screenshot,
):
    app.command()(command)

if __name__ == "__main__":
    app(prog_name="scripts/bench")
