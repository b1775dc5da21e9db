"""Turns every way of failing into a sentence and an exit code."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from tuner.cli.signals import stopping_at_once
from tuner.cli.streams import discard_output
from tuner.errors import ExitCode, TunerError


@contextmanager
def reporting_errors(verbose: bool) -> Iterator[None]:
    try:
        with stopping_at_once():
            yield
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        typer.echo("Interrupted.", err=True)
        raise typer.Exit(ExitCode.INTERRUPTED) from None
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        discard_output(sys.stdout)
    except Exception as error:
        if verbose:
            traceback.print_exc()
        message, code = _explain(error)
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(code) from None


def _explain(error: Exception) -> tuple[str, ExitCode]:
    if isinstance(error, TunerError):
        return str(error), error.exit_code
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror or error}{place}.", ExitCode.ENVIRONMENT
    if isinstance(error, MemoryError):
        return "The machine ran out of memory.", ExitCode.ENVIRONMENT
    advice = "This is a bug in iree-tune; --verbose shows where."
    return f"{type(error).__name__}: {error}. {advice}", ExitCode.ENVIRONMENT
