"""Gives a command the options that it names, as `Options` defines them."""

import functools
from collections.abc import Callable, Collection
from dataclasses import replace
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from tuner.cli.exits import reporting_errors
from tuner.options import CONFIG, OPTIONS, Option, flag_of, load_options

Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show a traceback on errors.")]
_JSON = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]

_Command = Callable[..., None]


def with_options(
    names: Collection[str] = (), unlisted: Collection[str] = (), **own_help: str
) -> Callable[[_Command], _Command]:
    """The command gets them as `options`, with those of --config, and gets --json as `as_json`.

    Scripts pass one set of options to every command, so it also accepts `unlisted` ones.
    """
    taken = {
        name: replace(option, help=own_help[name], default="") if name in own_help else option
        for name, option in (OPTIONS | {"config": CONFIG}).items()
        if name in (*names, *unlisted)
    }

    def decorate(command: _Command) -> _Command:
        own = signature(command).parameters

        @functools.wraps(command, assigned=["__name__", "__doc__"])
        def run(context: typer.Context, verbose: bool, **arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in taken}
            with reporting_errors(verbose or context.obj):
                if "options" in own:
                    arguments["options"] = load_options(given)
                command(**arguments)

        parameters = [
            _keyword("context", typer.Context),
            *(
                _keyword(name, parameter.annotation, parameter.default)
                for name, parameter in own.items()
                if name not in ("options", "as_json")
            ),
            *(_parameter(name, option, name in unlisted) for name, option in taken.items()),
            *([_keyword("as_json", _JSON, False)] if "as_json" in own else []),
            _keyword("verbose", Verbose, False),
        ]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(name: str, option: Option, is_hidden: bool) -> Parameter:
    """It defaults to None, for "not given", so that a config file may set it."""
    declaration = typer.Option(
        *option.flags or [flag_of(name)],
        metavar=option.kind.metavar,
        help=option.help,
        show_default=option.default or False,
        hidden=is_hidden,
    )
    return _keyword(name, Annotated[option.kind.parsed_as | None, declaration], None)


def _keyword(name: str, annotation: object, default: object = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
