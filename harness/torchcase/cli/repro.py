"""Write a script that needs only torch and fails while the cell's finding lasts, for an upstream report."""

import argparse
import sys
from pathlib import Path

from torchcase.author.repro.program import read_program
from torchcase.author.repro.script import write_script
from torchcase.author.repro.trial import run_cell, why_not_shown
from torchcase.case.declaration import Case
from torchcase.cli.one_cell import named_cell, named_interpreter
from torchcase.modes.names import CHECKS
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.files import write_atomically
from torchcase_reports.formats.results import DEFAULT_LABEL, Cell, Finding, PlannedCell, Results
from torchcase_reports.formats.results_file import read_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cell", metavar="CELL", help="PATH::MODE-DEVICE, as `torchcase run` names it")
    parser.add_argument("-o", "--out", type=Path, metavar="FILE", help="write it here instead of to stdout")
    parser.add_argument("--check", metavar="NAME", help="show this check's finding (default: the first one)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--python", metavar="EXE", help="find the finding under this interpreter")
    source.add_argument("--torch", metavar="VERSION", help="find the finding under this release")
    source.add_argument("--results", type=Path, metavar="FILE", help="take it from results, and run nothing")
    parser.add_argument("--provider", choices=("uv", "conda"), help="what builds the --torch environment")


def execute(options: argparse.Namespace) -> int:
    if options.check not in (None, *CHECKS):
        raise UserError(f"unknown check {options.check!r}. {nearest(options.check, CHECKS)}")
    project, case, wanted = named_cell(options.cell)
    if options.out and options.out.exists() and options.out.samefile(case.path):
        raise UserError(f"{options.out}: that is the case itself. Choose another file.")
    program = read_program(case)
    python = None if options.results else named_interpreter(options, case, project).executable
    results = run_cell(wanted, python) if python else read_results(options.results)
    cell, finding = _choose_finding(results, case, wanted, options.check)

    script = write_script(case, program, cell, finding)
    doubt = python and why_not_shown(script, case, project.root, python)
    if python and doubt:
        # Some differences need the backward pass that every cell makes.
        fuller = write_script(case, program, cell, finding, backward=True)
        if fuller != script and not why_not_shown(fuller, case, project.root, python):
            script, doubt = fuller, None

    if options.out:
        write_atomically(options.out, script.text.encode())
    else:
        print(script.text, end="", flush=True)
    if others := [name for name in dict.fromkeys(f.check for f in cell.findings) if name != finding.check]:
        _say(f"the script shows the {finding.check} finding. --check picks another: {', '.join(others)}")
    if program.packages:
        _say(f"the case imports {', '.join(sorted(program.packages))}, so the script needs more than torch")
    if doubt:
        _say(f"the script does not show the finding: {doubt}. Edit it before you report it")
    else:
        _say(
            f"the script fails on torch {cell.torch}, as the cell does"
            if python
            else "the script was not run"
        )
    return 1 if doubt else 0


def _choose_finding(
    results: Results, case: Case, wanted: PlannedCell, check: str | None
) -> tuple[Cell, Finding]:
    cells = [
        c for c in results.cells if (c.case, c.mode, c.device) == (case.name, wanted.mode, wanted.device)
    ]
    cells = [cell for cell in cells if cell.label == wanted.label != DEFAULT_LABEL] or cells
    if not cells:
        raise UserError(f"the results hold no cell {wanted.id}. Check its mode and device.")
    found = [
        (cell, f) for cell in cells for f in cell.findings if check in (None, f.check) and f.check in CHECKS
    ]
    if not found:
        cell = cells[-1]
        reason = f" ({cell.reason.splitlines()[0].rstrip('.')})" if cell.reason else ""
        raise UserError(
            f"{wanted.id} has no {f'{check} ' if check else ''}finding on torch {cell.torch}: "
            f"its verdict is {cell.verdict}{reason}. Name an affected release with --torch or --python."
        )
    # What no `known` entry covers is the news.
    return min(found, key=lambda pair: pair[1].known)


def _say(message: str) -> None:
    print(f"torchcase: {message}.", file=sys.stderr)
