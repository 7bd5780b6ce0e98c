"""Implements `torchcase find`, which varies programs that pass and writes a case for each new bug."""

import itertools
import math
import os
import random
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from fnmatch import fnmatchcase
from pathlib import Path

import click

from torchcase.case.declaration import Case
from torchcase.case.own_tests import OwnTests, suite_of
from torchcase.case.project import Project, absolute, case_files, file_of, load_project, root_for
from torchcase.checks import check_names
from torchcase.checks.base.words import listing, plural
from torchcase.cli import INTERRUPTED, NOTHING_RAN
from torchcase.cli.one_cell import one_interpreter
from torchcase.cli.output_file import OutputFile
from torchcase.cli.parameters import PATH, PATH_TEXT, at_most_one, complete_mode, interpreter_options
from torchcase.cli.searching import StatusLine, process_options
from torchcase.execute.machine import Machine
from torchcase.experiment.processes import ProcessSetup, started_processes
from torchcase.experiment.scratch import require_confinement
from torchcase.explore.find.existing import existing_cases
from torchcase.explore.find.findings import Bug
from torchcase.explore.find.hunt import Hunt
from torchcase.explore.find.starts import Starts
from torchcase.explore.find.summary import not_searched, summary
from torchcase.explore.shrink.start import import_folder
from torchcase.interpreters.choice import Interpreter
from torchcase.modes import mode_named
from torchcase.modes.patterns import is_glob, option_problem
from torchcase.plugin.ini import load_pytest_config
from torchcase.worker.protocol.jobs import TestSuite
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER

_FOUND = 1


@click.command("find")
@click.argument("paths", nargs=-1, type=PATH)
@click.option("-o", "--out", type=PATH, required=True, metavar="FOLDER", help="Where to write the cases.")
@click.option("--tests", multiple=True, type=PATH_TEXT, metavar="PATH", help="Start from these tests' calls.")
@click.option("--target", "targets", multiple=True, metavar="GLOB", help="In those tests: as in `run`.")
@click.option(
    "--operators", multiple=True, metavar="GLOB", help="Start from torch's samples, such as 'nn.*'."
)
@click.option(
    "--mode", "modes", multiple=True, metavar="MODE", shell_complete=complete_mode, help="As in `run`."
)
@click.option(
    "--time-limit", type=click.FloatRange(1, 1e7), default=600, metavar="SECONDS", help="Default: 600."
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    metavar="N",
    help="Chooses the variants. Default: 0.",
)
@process_options
@interpreter_options()
def command(
    paths: tuple[Path, ...],
    out: Path,
    tests: tuple[str, ...],
    targets: tuple[str, ...],
    operators: tuple[str, ...],
    modes: tuple[str, ...],
    time_limit: float,
    seed: int,
    processes: int,
    unconfined: bool,
    python: str | None,
    torch: str | None,
    provider: str | None,
) -> int:
    """Vary the inputs of programs that pass, and write a small case for each new bug.

    With no PATHS, --tests or --operators, it starts from the project's cases and tests. It exits 1 if it
    wrote a case, and never replaces a file.
    """
    at_most_one(python=python, torch=torch)
    if problem := next(filter(None, map(option_problem, modes)), None):
        raise UserError(f"--mode: {problem}")
    if math.isnan(time_limit):
        raise UserError("--time-limit: nan is no time. Give a number of seconds.")
    _check_folder(out)
    project = load_project(root_for([*paths, *map(file_of, tests)]), check_names())
    if not (paths or tests or operators):
        paths = tuple(path for path in project.case_paths if path.exists())
        tests = tuple(str(project.root / path) for path in project.settings.tests)
    cases, suite = _cases(project, paths), _suite(project, tests, targets)
    if not (cases or suite or operators):
        raise UserError("there is nothing to start from. Name cases, --tests PATH or --operators GLOB.")
    needed = {*(one for case in cases for one in case.dependencies), *(["pytest"] if suite else [])}
    interpreter = one_interpreter(project, sorted(needed), python, torch, provider)
    if not unconfined:
        require_confinement(interpreter.executable)
    deadline = time.monotonic() + time_limit
    import_paths = load_pytest_config(cases[0].path, project.root) if cases else []
    with Machine(project.root, import_paths) as machine, _Folder(out) as folder:
        if error := machine.info(interpreter).error:
            raise UserError(f"{interpreter.executable}: {error}. Check it with `torchcase doctor`.")
        programs = [*cases, *_tests(machine, interpreter, project, suite)]
        random.Random(seed).shuffle(programs)
        folders = dict.fromkeys((*machine.import_paths, *map(import_folder, programs)))
        warmed = tuple(mode_named(name) for name in modes or ["compile.inductor"] if not is_glob(name))
        setup = ProcessSetup(interpreter, warmed, tuple(folders), is_confined=not unconfined)
        starts, ending = Starts(machine, interpreter, modes, deadline), 0
        with started_processes(setup, processes) as executor:
            groups = starts.groups(programs, operators, seed)
            folder.hunt = hunt = Hunt(executor, groups, seed, existing_cases(project, cases, out), folder)
            try:
                hunt.run(processes, deadline)
            except KeyboardInterrupt:
                ending = INTERRUPTED
            except BrokenExecutor:
                print("torchcase: a process died. If memory ran out, give a smaller -n.", file=sys.stderr)
                ending = INTERRUPTED
    print(*summary(hunt, folder.written, starts), sep="\n")
    if count := len(folder.written):
        print(f"wrote {count} {plural('case', count)}. Next: torchcase run {shlex.quote(str(out))}")
        return _FOUND
    undone = _left_undone(hunt, modes)
    is_partial = starts.programs_left or not_searched(hunt.coverage, starts)
    print(undone or "found nothing new" + (" in what was searched" if is_partial else ""))
    return ending or (NOTHING_RAN if undone else 0)


def _left_undone(hunt: Hunt, modes: Sequence[str]) -> str:
    """Says why a search that wrote no case must not end green, if there is a reason."""
    compared = hunt.coverage.variants
    missed = [one for one in modes if one != EAGER and not any(fnmatchcase(name, one) for name in compared)]
    if missed or not compared:
        where = f" in {listing(missed)}" if compared else ""
        return f"no variant was compared{where}. Mend what is named above, or give a longer --time-limit."
    if hunt.findings.open_leads or hunt.errors:
        return "confirmed nothing, but some of the search was left undone"
    return ""


class _Folder(StatusLine):
    """Writes each bug's case as soon as it is found, so that no kill can lose it, and shows progress."""

    hunt: Hunt

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._files: dict[Bug, OutputFile] = {}
        self._started = time.monotonic()

    @property
    def written(self) -> dict[Bug, Path]:
        return {bug: file.path for bug, file in self._files.items()}

    def progressed(self) -> None:
        count, seconds = self.hunt.coverage.variants.total(), time.monotonic() - self._started
        self.show(f"{seconds:.0f} s: {count:,} variants compared, {len(self._files)} found", count > 0)

    def found(self, bug: Bug) -> None:
        if bug in self._files:
            self._files[bug].write(bug.found.text)
            return
        lead = bug.found.lead
        stem = f"{lead.variant.start.stem}_{lead.symptom.word.replace(' ', '_')}"
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        free = next(path for name in names if not os.path.lexists(path := self._path / f"{name}.py"))
        file = OutputFile(free, force=False)
        # Whoever reads the line below may press Ctrl-C at once.
        file.write(bug.found.text)
        self._files[bug] = file
        print(f"found {free}", file=sys.stderr, flush=True)

    def merged(self, bug: Bug) -> None:
        self._files.pop(bug).restore()


def _check_folder(out: Path) -> None:
    nearest = next(one for one in (absolute(out), *absolute(out).parents) if os.path.lexists(one))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UserError(f"{out}: cannot write cases there, since {nearest} is no writable folder. Name one.")


def _cases(project: Project, paths: Sequence[Path]) -> list[Case]:
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder. Check the path.")
    files = dict.fromkeys(case_files(map(absolute, paths)))
    return [program for file in files for program in project.read_case(file).programs()]


def _suite(project: Project, tests: Sequence[str], targets: Sequence[str]) -> TestSuite | None:
    if targets and not tests:
        raise UserError("--target makes sites in a project's own tests. Name those with --tests PATH.")
    return suite_of(project, tests, Path.cwd(), targets) if tests else None


def _tests(
    machine: Machine, interpreter: Interpreter, project: Project, suite: TestSuite | None
) -> Iterator[Case]:
    if suite:
        tests = OwnTests(project, suite)
        for test in machine.listing(interpreter, suite, tests.default_header.env, "cpu").tests:
            if test.error:
                raise UserError(
                    f"{test.node_id}: pytest cannot collect it. Put this right first:\n{test.error}"
                )
            if not test.skipped:
                yield tests.case(test.node_id, test.markers)
