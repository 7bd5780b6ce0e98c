"""Implements `torchcase shrink`, which reduces a failing cell's program to a small case."""

import time
from pathlib import Path

import click

from torchcase.cli import INTERRUPTED
from torchcase.cli.locate import shown_suspect
from torchcase.cli.one_cell import check_option, named_cell, target_option
from torchcase.cli.output_file import OutputFile, force_option
from torchcase.cli.parameters import PATH, PATH_TEXT, at_most_one, interpreter_options
from torchcase.cli.searching import StatusLine, process_options
from torchcase.experiment.scratch import require_confinement
from torchcase.explore.shrink.session import Budget, Shrunk, shrink
from torchcase_reports.errors import UserError


@click.command("shrink")
@click.argument("cell_id", metavar="CELL", type=PATH_TEXT)
@click.option("-o", "--out", type=PATH, required=True, metavar="FILE", help="The case to write.")
@force_option()
@click.option(
    "--time-limit", type=click.FloatRange(min=1), metavar="SECONDS", help="Then stop with the best so far."
)
@process_options
@check_option()
@target_option()
@interpreter_options()
def command(
    cell_id: str,
    out: Path,
    force: bool,
    time_limit: float | None,
    processes: int,
    unconfined: bool,
    check: str | None,
    targets: tuple[str, ...],
    python: str | None,
    torch: str | None,
    provider: str | None,
) -> int:
    """Reduce a failing program to a small case that needs only torch and shows the same finding.

    CELL is PATH::MODE-DEVICE, as `torchcase run` names it. FILE always holds the best so far.
    """
    budget = Budget(processes, time_limit and time.monotonic() + time_limit)
    at_most_one(python=python, torch=torch)
    named = named_cell(cell_id, targets)
    _check_destination(out, named.case.path)
    output = OutputFile(out, force)
    planned = named.planned(python, torch, provider)
    if not unconfined:
        require_confinement(planned.interpreter.executable)
    with named.machine() as machine:
        suspect = shown_suspect(machine, planned, check)
        try:
            with _Progress(output) as progress:
                shrunk = shrink(machine, suspect, budget, progress, is_confined=not unconfined)
        except UserError:
            output.restore()
            raise
    output.write(shrunk.text)
    print(_summary(shrunk, output.path, planned.device))
    return 0 if shrunk.ending in ("done", "time limit") else INTERRUPTED


class _Progress(StatusLine):
    """Shows how far the reduction is, and saves each better case, so that no kill can lose it."""

    def __init__(self, output: OutputFile) -> None:
        super().__init__()
        self._output = output

    def improved(self, text: str) -> None:
        self._output.write(text)

    def tried(self, statements: int, runs: int) -> None:
        text = f"{runs} programs tried" + (f", the smallest has {statements} lines" if statements else "")
        self.show(text, is_worth_logging=bool(statements))


def _check_destination(out: Path, source: Path) -> None:
    if out.exists() and out.samefile(source):
        raise UserError(f"{out}: that is the program to shrink. Choose another file.")
    if out.suffix != ".py" or out.is_dir():
        raise UserError(f"{out}: a case is a Python file. Give a name that ends in .py.")


def _summary(shrunk: Shrunk, out: Path, device: str) -> str:
    stopped = f"stopped by the {shrunk.ending}, so it may shrink further. Read it before you run it\n"
    needs = f"still imports {', '.join(sorted(shrunk.packages))}" if shrunk.packages else "needs only torch"
    return (
        f"{'' if shrunk.ending == 'done' else stopped}"
        f"wrote {out}: {shrunk.lines} lines of code after {shrunk.runs} tries, and it {needs}\n"
        f"its cell: {out}::{shrunk.mode}-{device}"
    )
