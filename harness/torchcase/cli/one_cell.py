"""Reads the arguments of a command that works on a single cell."""

import argparse
import os
from pathlib import Path

from torchcase.case.declaration import Case
from torchcase.case.project import Project, load_project, root_for
from torchcase.interpreters.choice import Interpreter, choose_interpreters
from torchcase.modes.names import mode_problem, parse_cell
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import PlannedCell


def named_cell(text: str) -> tuple[Project, Case, PlannedCell]:
    cell = parse_cell(text)
    if cell is None:
        raise UserError(
            f"{text} is not a cell. Write PATH::MODE-DEVICE, as in cases/a.py::compile.inductor-cpu."
        )
    if problem := mode_problem(cell.mode):
        raise UserError(problem)
    path = Path(os.path.abspath(cell.case))  # noqa: PTH100 - a link keeps its own name, as in a run
    project = load_project(root_for([path]))
    return project, project.read_case(path), cell


def named_interpreter(options: argparse.Namespace, case: Case, project: Project) -> Interpreter:
    """From --python, or from --torch and --provider."""
    if not options.torch:
        return choose_interpreters([options.python] if options.python else [], [], None)[0]
    from torchcase.interpreters import releases

    version, *others = releases.resolve([options.torch], project.settings, options.provider)
    if others:
        raise UserError(f"--torch {options.torch} means {', '.join([version, *others])}. Name one of them.")
    executable = releases.ensure_environment(version, case.dependencies, project, options.provider)
    return Interpreter(version, executable, ("--torch", version))
