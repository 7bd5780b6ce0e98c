"""Implements `torchcase debug`, which runs one cell in the user's terminal, where a debugger works."""

import textwrap
from dataclasses import replace

import click

from torchcase.cli.one_cell import named_cell, target_option
from torchcase.cli.parameters import PATH_TEXT, at_most_one, interpreter_options
from torchcase.execute.foreground import DEFAULT_LOGS, Foreground
from torchcase.judge.engine import Engine
from torchcase.modes import eager_mode
from torchcase.show.cell_text import explanation, heading
from torchcase_reports.errors import UserError


@click.command("debug")
@click.argument("cell", type=PATH_TEXT)
@interpreter_options()
@click.option("--logs", metavar="NAMES", help=f"The value of TORCH_LOGS. Default: {DEFAULT_LOGS}.")
@target_option()
@click.option("--rank", type=int, default=0, metavar="N", help="The rank that gets the terminal. Default: 0.")
def command(
    cell: str,
    python: str | None,
    torch: str | None,
    provider: str | None,
    logs: str | None,
    targets: tuple[str, ...],
    rank: int,
) -> int:
    """Run one cell in the foreground, with torch's logs. `breakpoint()` works, and an exception opens pdb.

    CELL is PATH::MODE-DEVICE, as in cases/a.py::compile.inductor-cpu.
    """
    at_most_one(python=python, torch=torch)
    named = named_cell(cell, targets)
    if not 0 <= rank < (count := named.case.header.ranks or 1):
        raise UserError(f"--rank {rank}: the ranks of {named.case.name} are 0 to {count - 1}.")
    planned = named.planned(python, torch, provider)
    with named.machine() as machine:
        engine = Engine(machine)
        if engine.lacks_reference(planned):
            print("eager gives no reference, so this is the eager cell:", flush=True)
            planned = replace(planned, mode=eager_mode())
        result = engine.run(planned, foreground=Foreground(logs, rank))
    print(f"\n{result.verdict.upper()} {heading(result)}")
    print(textwrap.indent(explanation(result), "  "))
    return int(result.fails_run)
