"""`torchcase repro`."""

import sys
from pathlib import Path

import click

from torchcase.author.repro.choice import choose_finding
from torchcase.author.repro.program import read_program
from torchcase.author.repro.script import write_script
from torchcase.author.repro.trial import tried_script
from torchcase.checks import all_checks
from torchcase.cli.one_cell import named_cell
from torchcase.cli.parameters import PATH, PATH_TEXT, at_most_one, complete_check, interpreter_options
from torchcase.judge.engine import Engine
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.files import write_atomically
from torchcase_reports.formats.results import PlannedCell
from torchcase_reports.formats.results_file import read_results


@click.command("repro")
@click.argument("cell_id", metavar="CELL", type=PATH_TEXT)
@click.option("-o", "--out", type=PATH, metavar="FILE", help="Write it here instead of to stdout.")
@click.option(
    "--check",
    metavar="NAME",
    shell_complete=complete_check,
    help="Show this check's finding. Default: the first one.",
)
@interpreter_options()
@click.option("--results", type=PATH, metavar="FILE", help="Take the finding from results, and run nothing.")
def command(
    cell_id: str,
    out: Path | None,
    check: str | None,
    python: str | None,
    torch: str | None,
    provider: str | None,
    results: Path | None,
) -> int:
    """Write a script that needs only torch and fails while the cell's finding lasts, for an upstream report.

    CELL is PATH::MODE-DEVICE, as `torchcase run` names it.
    """
    at_most_one(python=python, torch=torch, results=results)
    if check is not None and check not in all_checks():
        raise UserError(f"unknown check {check!r}. {nearest(check, all_checks())}")
    named = named_cell(cell_id)
    case = named.case
    wanted = PlannedCell(case.name, named.mode.name, named.device, named.label, dict(case.combination.values))
    if out and out.exists() and out.samefile(case.path):
        raise UserError(f"{out}: that is the case itself. Choose another file.")
    program = read_program(case)
    if results:
        cell, finding = choose_finding(read_results(results).cells, wanted, check)
        script, doubt = write_script(case, program, cell, finding), None
        outcome = "the script was not run"
    else:
        planned = named.planned(python, torch, provider)
        with named.machine() as machine:
            cell, finding = choose_finding([Engine(machine).run(planned)], wanted, check)
        script, doubt = tried_script(planned, program, cell, finding, named.project.root)
        outcome = f"the script fails on torch {cell.torch}, as the cell does"

    if out:
        write_atomically(out, script.text.encode())
    else:
        print(script.text, end="", flush=True)
    if others := [name for name in dict.fromkeys(f.check for f in cell.findings) if name != finding.check]:
        _say(f"the script shows the {finding.check} finding. --check picks another: {', '.join(others)}")
    if program.packages:
        _say(f"the case imports {', '.join(sorted(program.packages))}, so the script needs more than torch")
    _say(f"the script does not show the finding: {doubt}. Edit it before you report it" if doubt else outcome)
    return 1 if doubt else 0


def _say(message: str) -> None:
    print(f"torchcase: {message}.", file=sys.stderr)
