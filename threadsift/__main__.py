"""The `threadsift` command."""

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

# Each module of these packages is one command: the function of the same name, with - for _.
COMMANDS = {
    module.name.replace("_", "-"): f"{package.__name__}.{module.name}"
    for package in (jobs, commands)
    for module in iter_modules(package.__path__)
}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"threadsift {threadsift.__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find harassment in comment threads. Start with: threadsift run FILE... --warehouse DIR"""


def build_app(names: list[str]) -> typer.Typer:
    app = new_app()
    app.callback()(_overview)
    for name in names:
        app.command(name)(as_command(getattr(import_module(COMMANDS[name]), name.replace("-", "_"))))
    return app


def main() -> None:
    # A command's libraries take a while to import, so only the one that was asked for is loaded.
    names = [name for name in COMMANDS if [name] == sys.argv[1:2]] or sorted(COMMANDS)
    # What they build lasts to the end, and the garbage collector would go through it again and again.
    gc.disable()
    app = build_app(names)
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    execute(app)


if __name__ == "__main__":
    main()
