import typer

from benchmarks import spaces, timer, tuning

app = typer.Typer(no_args_is_help=True, add_completion=False)
for command in (
    tuning.headline,
    tuning.model,
    tuning.throughput,
    tuning.cpu,
    tuning.memory,
    timer.timer,
    spaces.enumeration,
    spaces.legality,
):
    app.command()(command)

if __name__ == "__main__":
    app(prog_name="scripts/bench")
