"""Turns every way of failing into a sentence and an exit code."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

from tuner.cli.signals import stopping_at_once
from tuner.cli.streams import discard_output
from tuner.errors import ExitCode, TunerError
from tuner.system.out_of_memory import ADVICE, is_out_of_host_memory, is_out_of_memory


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


def exit_if_failed(reasons: Iterable[str]) -> None:
    """Takes the reason of each dispatch that failed."""
    if reasons := list(reasons):
        if not all(map(is_out_of_memory, reasons)):
            raise typer.Exit(ExitCode.CHECK_FAILED)
        typer.echo(f"Error: Some dispatches ran out of memory. {ADVICE}", err=True)
        raise typer.Exit(ExitCode.ENVIRONMENT)


def _explain(error: Exception) -> tuple[str, ExitCode]:
    if _comes_of_no_memory(error):
        return f"The machine ran out of memory. {ADVICE}", ExitCode.ENVIRONMENT
    if isinstance(error, TunerError):
        return str(error), error.exit_code
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror or error}{place}.", ExitCode.ENVIRONMENT
    advice = "This is a bug in iree-tune; --verbose shows where."
    return f"{type(error).__name__}: {error}. {advice}", ExitCode.ENVIRONMENT


def _comes_of_no_memory(error: BaseException) -> bool:
    """Whoever caught it may have taken it for a fault of the file that was being read."""
    # The tuner's own messages quote the user's words.
    is_told = not isinstance(error, TunerError) and is_out_of_host_memory(str(error))
    if is_told or isinstance(error, MemoryError):
        return True
    return error.__cause__ is not None and _comes_of_no_memory(error.__cause__)
