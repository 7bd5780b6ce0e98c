"""Implements `torchcase locate`, which names the operator at fault in a failing cell."""

import itertools
import textwrap

import click
from msgspec import structs
from rich.console import Console

from torchcase.cli.one_cell import check_option, named_cell, target_option
from torchcase.cli.parameters import PATH_TEXT, at_most_one, interpreter_options
from torchcase.execute.machine import Machine
from torchcase.explore.locate.location import Location
from torchcase.explore.locate.ranges import RangeExperiments
from torchcase.explore.locate.search import locate
from torchcase.explore.locate.text import location_text
from torchcase.explore.suspect import Suspect, find_suspect
from torchcase.plan.cells import Planned
from torchcase.show.cell_text import findings_text, heading, printable


@click.command("locate")
@click.argument("cell_id", metavar="CELL", type=PATH_TEXT)
@check_option()
@target_option()
@interpreter_options()
def command(
    cell_id: str,
    check: str | None,
    targets: tuple[str, ...],
    python: str | None,
    torch: str | None,
    provider: str | None,
) -> int:
    """Name the first operator whose result goes wrong, with its module and line, and confirm it.

    CELL is PATH::MODE-DEVICE, as `torchcase run` names it.
    """
    at_most_one(python=python, torch=torch)
    named = named_cell(cell_id, targets)
    planned = named.planned(python, torch, provider)
    with named.machine() as machine:
        suspect = shown_suspect(machine, planned, check)
        location = located(suspect)
    print(printable("\n".join(location_text(location, suspect.finding))))
    return 0 if location.is_settled else 1


def shown_suspect(machine: Machine, planned: Planned, check: str | None) -> Suspect:
    suspect = find_suspect(machine, planned, check)
    finding = structs.replace(suspect.finding, known=False)
    print(heading(suspect.cell), textwrap.indent(findings_text([finding]), "  "), sep="\n", flush=True)
    return suspect


def located(suspect: Suspect) -> Location:
    count = itertools.count(1)
    with Console(stderr=True).status("") as status:
        return locate(RangeExperiments(suspect, lambda: status.update(f"experiment {next(count)}")))
