"""Implements `torchcase bless`: finds the results, and writes the changed files or prints their diff."""

import difflib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from torchcase.author.bless.budgets import Budgets, accepting_budgets
from torchcase.author.bless.cell_results import cell_results
from torchcase.author.bless.entries import fitted_entries
from torchcase.author.bless.rewrite import rewritten_case, rewritten_known_file
from torchcase.case.declaration import Case, Known
from torchcase.case.own_tests import KNOWN_FILE, OwnTests
from torchcase.case.project import Project, find_root, is_case_name, load_project
from torchcase.checks import check_names
from torchcase.cli.parameters import PATH
from torchcase_reports.errors import UserError
from torchcase_reports.files import write_atomically
from torchcase_reports.formats.results import Results, is_test_id
from torchcase_reports.formats.results_file import BASELINE_FILE, read_results
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.loading import load_run

DEFAULT_RESULTS = Path("torchcase-results/results.json")


@click.command("bless")
@click.argument("results", nargs=-1, type=PATH)
@click.option("--base", multiple=True, type=PATH, metavar="FILE", help="Results of the baseline. Repeatable.")
@click.option("--diff", is_flag=True, help="Print the changes and write nothing.")
def command(results: Sequence[Path], base: Sequence[Path], diff: bool) -> int:
    """Rewrite each case's `known` entries to fit results, from this machine or from CI.

    RESULTS are results files, or folders that hold files named results.json. The default is
    torchcase-results/results.json. With --base, or after `run --against`, it also writes budgets that accept
    the new graph breaks and recompiles.
    """
    project = load_project(find_root(Path.cwd()), check_names())
    files = {file: read_results(file) for file in _results_files(results, project)}
    by_case = grouped((cell.case, cell) for file in files.values() for cell in file.cells)
    if not by_case:
        raise UserError("the results hold no cell, so there is nothing to bless. Run some cases first.")
    baselines = base or _kept_baselines(files)
    needed = accepting_budgets(list(files.values()), load_run(baselines)) if baselines else {}
    changed = refused = 0
    tests = OwnTests(project)
    entries_of_tests: dict[str, Sequence[Known]] = {}
    budgets_of_tests: dict[str, Budgets] = {}
    for name, cells in sorted(by_case.items()):
        try:
            case = tests.case(name) if is_test_id(name) else _read_case(project, name)
            entries = fitted_entries(case, cell_results(case, cells))
            budgets = {key: n for key, n in needed.get(name, {}).items() if getattr(case.header, key) is None}
            if entries == case.header.known and not budgets:
                continue
            if is_test_id(name):
                entries_of_tests |= {name: entries} if entries != case.header.known else {}
                budgets_of_tests |= {name: budgets} if budgets else {}
            else:
                before = case.path.read_bytes()
                _save(case.path, name, before, rewritten_case(case, before, entries, budgets), diff)
            changed += 1
        except UserError as error:
            print(f"torchcase: not blessed: {error}", file=sys.stderr)
            refused += 1
    if entries_of_tests or budgets_of_tests:
        before = tests.file.read_bytes() if tests.file.exists() else b""
        after = rewritten_known_file(before, entries_of_tests, budgets_of_tests)
        _save(tests.file, KNOWN_FILE, before, after, diff)
    counts = {"to change" if diff else "changed": changed, "refused": refused}
    counts["unchanged"] = len(by_case) - changed - refused
    summary = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    # With --diff, stdout is a patch.
    print(f"cases: {summary}", file=sys.stderr if diff else sys.stdout)
    return 1 if refused else 0


def _results_files(given: Sequence[Path], project: Project) -> list[Path]:
    if not given:
        found = [path for path in (DEFAULT_RESULTS, project.root / DEFAULT_RESULTS) if path.is_file()]
        if not found:
            raise UserError(f"{DEFAULT_RESULTS}: no such file. Run `torchcase run`, or name a results file.")
        return found[:1]
    files = []
    for path in given:
        found = sorted(path.rglob(DEFAULT_RESULTS.name)) if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path}: this folder holds no {DEFAULT_RESULTS.name}. Name the results file.")
        files += found
    return files


def _kept_baselines(files: Mapping[Path, Results]) -> list[Path]:
    """Returns the baselines that `run --against` left beside these results, and not beside earlier ones."""
    beside = {file.with_name(BASELINE_FILE): results.base_commit for file, results in files.items()}
    return [
        file
        for file, commit in beside.items()
        if commit and file.is_file() and read_results(file).commit == commit
    ]


def _read_case(project: Project, name: str) -> Case:
    path = project.root / name
    # Results may come from a stranger's pull request.
    is_inside = ".." not in path.parts and path.is_relative_to(project.root)
    if "\0" in name or not (is_inside and is_case_name(path)):
        raise UserError(f"{name!r} is not a case of the project at {project.root}. Bless from its project.")
    if not path.is_file():
        raise UserError(f"{name}: no such case under {project.root}. Check out the commit that was run.")
    return project.read_case(path)


def _save(path: Path, name: str, before: bytes, after: bytes, only_show: bool) -> None:
    old, new = (data.decode(errors="replace").splitlines(keepends=True) for data in (before, after))
    if only_show:
        for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"):
            print(line, end="" if line.endswith("\n") else "\n\\ No newline at end of file\n")
    else:
        write_atomically(path, after)
        print(f"blessed {name}")
        for line in list(difflib.unified_diff(old, new, n=0))[2:]:
            if not line.startswith("@@"):
                print(f"  {line[0]} {line[1:].removeprefix('# ').rstrip()}")
