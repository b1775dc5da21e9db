import typer

from benchmarks.deadlock import deadlock
from benchmarks.llama_layer import llama_layer
from benchmarks.release.command import families, release, tables
from benchmarks.sanitizer.command import sanitizer
from benchmarks.screenshot import screenshot
from benchmarks.search.compare import search
from benchmarks.search.record import record
from benchmarks.soak import soak

app = typer.Typer(no_args_is_help=True, add_completion=False)
for command in release, tables, families, search, record, llama_layer, screenshot:
    app.command()(command)
for check in sanitizer, soak, deadlock:
    app.command(rich_help_panel="Checks")(check)

if __name__ == "__main__":
    app(prog_name="scripts/bench")
