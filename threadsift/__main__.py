"""The entry point of the `threadsift` command: finds the subcommands, and runs the one that was asked for."""

import atexit
import gc
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

import threadsift
from threadsift import commands, jobs
from threadsift.cli.launch import as_command, execute, new_app


def _find_commands() -> dict[str, str]:
    """Returns the module of each command, by the command's name.

    Each module in `jobs` and `commands` is one command. The command has the module's name, with - for _.
    """
    modules = {}
    for package in (jobs, commands):
        for module in iter_modules(package.__path__):
            modules[module.name.replace("_", "-")] = f"{package.__name__}.{module.name}"
    return modules


COMMANDS = _find_commands()


def _show_version(asked: bool) -> None:
    """Prints the version and exits, if `--version` was given."""
    if asked:
        print(f"threadsift {threadsift.__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find harassment in comment threads. Start with: threadsift run FILE... --warehouse DIR"""


def build_app(names: list[str]) -> typer.Typer:
    """Returns an app with the named commands. Each command is the function that is named like its module."""
    app = new_app()
    app.callback()(_overview)
    for name in names:
        module = import_module(COMMANDS[name])
        function = getattr(module, name.replace("-", "_"))
        app.command(name)(as_command(function))
    return app


def main() -> None:
    """Runs the command that the command line names."""
    # A command's libraries take a while to import, so only the one that was asked for is loaded.
    if len(sys.argv) > 1 and sys.argv[1] in COMMANDS:
        names = [sys.argv[1]]
    else:
        names = sorted(COMMANDS)
    # The objects that imports create last until the exit, so the garbage collector is kept from scanning them.
    gc.disable()
    app = build_app(names)
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    execute(app)


if __name__ == "__main__":
    main()
