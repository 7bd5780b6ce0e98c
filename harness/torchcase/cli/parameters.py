"""Declares the click parameters that several commands share: paths, interpreters, modes and checks."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

Callback = TypeVar("Callback", bound=Callable[..., object])

# click checks nothing here: the code that reads a path gives the better message.
PATH = click.Path(path_type=Path, readable=False)
PATH_TEXT = click.Path(readable=False)


def python_option(several: bool = False) -> Callable[[Callback], Callback]:
    return click.option(
        "--python", type=PATH_TEXT, multiple=several, metavar="EXE", help="Use this interpreter."
    )


def interpreter_options(several: bool = False) -> Callable[[Callback], Callback]:
    """Adds --python, --torch and --provider. With `several`, the first two may be repeated and combined."""
    release = "Use this release, or each of a range." if several else "Use this release."
    provider = click.Choice(("uv", "conda"))
    options = (
        python_option(several),
        click.option("--torch", multiple=several, metavar="VERSION", help=release),
        click.option("--provider", type=provider, help="What builds the environment for --torch."),
    )

    def decorate(callback: Callback) -> Callback:
        for option in reversed(options):
            callback = option(callback)
        return callback

    return decorate


def at_most_one(**given: object) -> None:
    flags = [f"--{name}" for name, value in given.items() if value is not None]
    if len(flags) > 1:
        raise click.UsageError(f"{flags[0]} and {flags[1]} exclude each other. Keep one.")


def complete_mode(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from torchcase.modes import listed_modes

    return [name for name in listed_modes() if name.startswith(start)]


def complete_check(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from torchcase.checks import all_checks

    return [name for name in all_checks() if name.startswith(start)]
