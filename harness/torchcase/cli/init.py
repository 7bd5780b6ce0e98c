"""Defines `torchcase init`, which sets a repository up for torchcase."""

from pathlib import Path

import click

from torchcase.author.init.repository import set_up
from torchcase.cli.parameters import PATH


@click.command("init")
@click.argument("folder", required=False, type=PATH)
@click.option(
    "--source",
    help="What the workflows install torchcase from: git+https://HOST/PATH@COMMIT, a wheel's address, "
    "or a path in the repository. Default: the address that this copy was installed from.",
)
@click.option("--branch", help="The trunk. Default: the remote's default branch, or main.")
@click.option(
    "--tests",
    multiple=True,
    metavar="PATH",
    help="Have `run` and the workflows run these pytest tests, in place of a first case. Repeatable.",
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="GLOB",
    help="In those tests, compile and export the functions and modules that match. Repeatable.",
)
@click.option(
    "--find", "finds", is_flag=True, help="Also add a workflow that runs `torchcase find` every week."
)
def command(
    folder: Path | None,
    source: str | None,
    branch: str | None,
    tests: tuple[str, ...],
    targets: tuple[str, ...],
    finds: bool,
) -> None:
    """Add the GitHub workflows, the settings and a first case to a repository. Nothing is overwritten.

    FOLDER is the repository's top folder. The default is the repository that you are in.
    """
    set_up(folder, source, branch, tests, targets, finds)
