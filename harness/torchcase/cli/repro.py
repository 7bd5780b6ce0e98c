"""Implements `torchcase repro`, which writes one finding as a plain script or as a report for PyTorch's
tracker.
"""

import sys
from pathlib import Path

import click

from torchcase.cli.locate import located
from torchcase.cli.one_cell import check_option, named_cell, target_option
from torchcase.cli.output_file import OutputFile, force_option
from torchcase.cli.parameters import PATH, PATH_TEXT, at_most_one, interpreter_options
from torchcase.execute.machine import Machine
from torchcase.explore.locate.text import location_text
from torchcase.explore.repro.case_source import read_program
from torchcase.explore.repro.choice import stored_facts
from torchcase.explore.repro.issue import IssueDetails, ScriptRun, issue_text
from torchcase.explore.repro.script import is_for_a_gpu, write_script
from torchcase.explore.repro.verify import verified_script
from torchcase.explore.suspect import choose_finding, find_suspect
from torchcase.judge.engine import Engine
from torchcase.plan.cells import Planned
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import PlannedCell
from torchcase_reports.formats.results_file import read_results


@click.command("repro")
@click.argument("cell_id", metavar="CELL", type=PATH_TEXT)
@click.option("-o", "--out", type=PATH, metavar="FILE", help="Write it here instead of to stdout.")
@force_option()
@click.option(
    "--format",
    "form",
    type=click.Choice(["script", "issue"]),
    default="script",
    help="`issue` is Markdown for PyTorch's tracker, with the script and the operator. It posts nothing.",
)
@check_option()
@target_option()
@interpreter_options()
@click.option("--results", type=PATH, metavar="FILE", help="Take the finding from results, and run nothing.")
def command(
    cell_id: str,
    out: Path | None,
    force: bool,
    form: str,
    check: str | None,
    targets: tuple[str, ...],
    python: str | None,
    torch: str | None,
    provider: str | None,
    results: Path | None,
) -> int:
    """Write a script that needs only torch and fails while the cell's finding lasts, for an upstream report.

    CELL is PATH::MODE-DEVICE, as `torchcase run` names it. For one of your own tests, PATH is its node id.
    """
    at_most_one(python=python, torch=torch, results=results)
    named = named_cell(cell_id, targets)
    case = named.case
    wanted = PlannedCell(case.name, named.mode.name, named.device, named.label, dict(case.combination.values))
    if out and out.exists() and out.samefile(case.path):
        raise UserError(f"{out}: that is the case itself. Choose another file.")
    output = OutputFile(out, force) if out else None
    program = read_program(case)
    if results:
        details = stored_facts(read_results(results), case, wanted, check)
    else:
        planned = named.planned(python, torch, provider)
        with named.machine() as machine:
            details = _run_for_details(machine, planned, check, with_location=form == "issue")

    cell, finding = details.cell, details.finding
    if results or is_for_a_gpu(cell, finding):
        script, problem, tried = write_script(case, program, cell, finding), None, None
        for_gpu = "the script is for a real GPU, and was not run on one"
        outcome = for_gpu if is_for_a_gpu(cell, finding) else "the script was not run"
    else:
        script, problem = verified_script(planned, program, cell, finding, machine)
        tried, outcome = ScriptRun(problem), f"the script fails on torch {cell.torch}, as the cell does"
    text = issue_text(details, script.text, tried, named.project.root) if form == "issue" else script.text
    if output:
        output.write(text)
    else:
        print(text, end="", flush=True)
    if others := [name for name in dict.fromkeys(f.check for f in cell.findings) if name != finding.check]:
        _say(f"the script shows the {finding.check} finding. --check picks another: {', '.join(others)}")
    if script.text not in text:
        _say("the report has `.` or `~` for a path in the script, which nobody else can open")
    if case.suite:
        _say("the script runs the test with pytest, so it needs the project: run it from the project's root")
        _say("`torchcase shrink` may make a case that needs only torch")
    elif program.packages:
        _say(f"the case imports {', '.join(sorted(program.packages))}, so the script needs more than torch")
        _say("`torchcase shrink` may make a case that does not")
    _say(
        f"the script does not show the finding: {problem}. Edit it before you report it"
        if problem
        else outcome
    )
    return 1 if problem else 0


def _run_for_details(
    machine: Machine, planned: Planned, check: str | None, with_location: bool
) -> IssueDetails:
    if with_location:
        suspect = find_suspect(machine, planned, check)
        cell, finding = suspect.cell, suspect.finding
        location = location_text(located(suspect), finding)
    else:
        (cell, finding), location = choose_finding([Engine(machine).run(planned)], check), []
    environment = machine.environment(planned.interpreter)
    return IssueDetails(planned.case, cell, finding, environment, [cell.torch], location)


def _say(message: str) -> None:
    print(f"torchcase: {message}.", file=sys.stderr)
