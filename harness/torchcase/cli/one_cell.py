"""Reads the arguments of the commands that work on a single cell, such as `locate` and `bisect`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import click

from torchcase.case.declaration import Case
from torchcase.case.header import case_name
from torchcase.case.own_tests import OwnTests
from torchcase.case.project import Project, absolute, load_project, root_for
from torchcase.checks import all_checks, check_names
from torchcase.cli.parameters import Callback, complete_check
from torchcase.execute.machine import Machine
from torchcase.interpreters.choice import Interpreter, release_interpreter, single_interpreter
from torchcase.modes import mode_named
from torchcase.modes.mode import Mode
from torchcase.plan.cell_id import parse_cell
from torchcase.plan.cells import Planned, for_modes
from torchcase.worker.protocol.jobs import TestSuite
from torchcase_reports.errors import UserError, nearest


@dataclass(frozen=True)
class NamedCell:
    """The cell that the user named on the command line, with its project."""

    project: Project
    case: Case
    mode: Mode
    device: str
    label: str

    def planned(self, python: str | None, torch: str | None, provider: str | None) -> Planned:
        case = for_modes(self.case, [self.mode.name])
        interpreter = one_interpreter(self.project, case.dependencies, python, torch, provider)
        return Planned(case, self.mode, self.device, interpreter)

    def machine(self) -> Machine:
        from torchcase.plugin.ini import load_pytest_config

        if self.case.suite:
            return Machine(self.project.root)
        return Machine(self.project.root, load_pytest_config(self.case.path, self.project.root))


def one_interpreter(
    project: Project, dependencies: Sequence[str], python: str | None, torch: str | None, provider: str | None
) -> Interpreter:
    if not torch:
        return single_interpreter(python)
    from torchcase.interpreters import releases

    version, *others = releases.resolve([torch], project.settings, provider)
    if others:
        raise UserError(f"--torch {torch} means {', '.join([version, *others])}. Name one of them.")
    return release_interpreter(version, releases.ensure_environment(version, dependencies, project, provider))


def check_option() -> Callable[[Callback], Callback]:
    def validated(context: click.Context, parameter: click.Parameter, check: str | None) -> str | None:
        if check is not None and check not in all_checks() and not context.resilient_parsing:
            raise UserError(f"unknown check {check!r}. {nearest(check, all_checks())}")
        return check

    text = "Follow this check's finding. Default: the first one."
    return click.option(
        "--check", metavar="NAME", shell_complete=complete_check, callback=validated, help=text
    )


def target_option() -> Callable[[Callback], Callback]:
    text = "For a test's cell: as in `run`."
    return click.option("--target", "targets", multiple=True, metavar="GLOB", help=text)


def named_cell(text: str, targets: Sequence[str] = ()) -> NamedCell:
    cell = parse_cell(text)
    if cell is None:
        raise UserError(
            f"{text} is not a cell. Write PATH::MODE-DEVICE, as in cases/a.py::compile.inductor-cpu."
        )
    mode = mode_named(cell.mode)
    file, separator, test = cell.case.partition("::")
    path = absolute(file)
    project = load_project(root_for([path]), check_names())
    if test:
        name = case_name(path, project.root) + separator + test
        case = OwnTests(project, TestSuite((name,), tuple(targets or project.settings.targets))).case(name)
    else:
        case = cell.program_of(project.read_case(path))
    return NamedCell(project, case, mode, cell.device, cell.label)
