"""The entry point: the table of commands, and how errors become exit statuses."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.version import VERSION

# Each command is the function of its name in this module of mesowatt.cli.
COMMANDS = {
    "demo": "demo",
    "run": "run",
    "serve": "serve",
    "simulate": "simulate",
    "compare": "compare",
    "search": "search",
    "rerun": "rerun",
    "analyze": "results",
    "check": "results",
    "view": "view",
    "why": "questions",
    "diff": "questions",
    "report": "report",
    "export": "results",
    "query": "results",
    "calibrate": "calibrate",
    "init": "init",
    "generate": "inputs",
    "inspect": "inputs",
    "policies": "policies",
    "master": "components",
    "agent": "components",
    "framework": "components",
    "status": "status",
}


def build_app(names: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_top_level)
    for name in names:
        app.command(name)(getattr(import_module(f"mesowatt.cli.{COMMANDS[name]}"), name))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mesowatt {VERSION}")
        raise typer.Exit


def _top_level(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A laboratory for power-aware cluster scheduling. Start with `mesowatt demo`."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may be beyond the terminal's encoding
    gc.set_threshold(50_000)  # at the usual 700, a tenth of start-up goes on searching imports for garbage
    asked = sys.argv[1:2]
    try:
        build_app(asked if asked and asked[0] in COMMANDS else list(COMMANDS))(prog_name="mesowatt")
    except MesowattError as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(
            f"{error.filename}: {error.strerror}" if error.filename else str(error),
            2 if error.filename else 1,
        )


def _fail(message: str, status: int) -> None:
    from mesowatt.terminal import warn

    warn(message, label="error")
    sys.exit(status)
