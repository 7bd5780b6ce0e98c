"""Implements `torchcase run`, which turns its options into a pytest session that runs the cells."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from torchcase.case.project import (
    Project,
    absolute,
    case_files,
    file_of,
    is_case_name,
    load_project,
    root_for,
)
from torchcase.checks import check_names
from torchcase.cli import NOTHING_RAN
from torchcase.cli.parameters import PATH_TEXT, complete_mode, interpreter_options
from torchcase.plan.cell_id import as_keyword, parse_cell
from torchcase.plugin.invocation import Invocation
from torchcase.plugin.options import PYTEST_OPTIONS, TORCHCASE_OPTIONS
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import is_test_id

DEFAULT_OUT = "torchcase-results"
_NOT_WITH_WATCH = ("-n", "--tx", "--shard", "--collect-only")
_NOT_WITH_AGAINST = ("--tx", "--shard", "--collect-only", "--lf")
_CLICK_SETTINGS: dict[str, dict[str, Any]] = {
    "text": {},
    "repeated": {"multiple": True},
    "count": {"type": int},
    "switch": {"is_flag": True},
}


class WithPassthrough(click.Command):
    """A click command that keeps what follows `--` for pytest."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["passthrough"] = args[end + 1 :]
        return rest


def _forwarded_options() -> Iterator[click.Option]:
    for shared in (*TORCHCASE_OPTIONS, *PYTEST_OPTIONS):
        # --python is among the interpreter options.
        if shared.name != "python":
            yield click.Option(
                [shared.flag],
                metavar=shared.metavar or None,
                help=shared.help,
                shell_complete=complete_mode if shared.name == "mode" else None,
                **_CLICK_SETTINGS[shared.kind],
            )


@click.command("run", cls=WithPassthrough, params=list(_forwarded_options()))
@click.argument("named", metavar="[PATHS]... [-- PYTEST_ARGUMENTS]", nargs=-1, type=PATH_TEXT)
@interpreter_options(several=True)
@click.option("--watch", is_flag=True, help="Go on, and after each edit rerun the cases that it affects.")
@click.option("--against", metavar="REF", help="Run this commit too, and say what has changed since.")
@click.option("--build", metavar="COMMAND", help="With --against: build that commit with this first.")
@click.option("-v", "--verbose", is_flag=True, help="Show every cell, not only failures.")
@click.option("--durations", is_flag=True, help="Say where the time went, and name the slowest cells.")
# Private, for the run of another commit: what to call it, and the environments that are built already.
@click.option("--progress-only", hidden=True)
@click.option("--release", multiple=True, hidden=True)
def command(named: Sequence[str], watch: bool, verbose: bool, **given: Any) -> int:
    """Run cases in each of their modes and compare them with eager.

    PATHS are folders, case files or cell ids. The default is the project's `paths`, or else cases/, and
    its `tests`.
    """
    import pytest

    from torchcase.plugin.session import run_session
    from torchcase.show.terminal import ProgressOnly, Terminal

    _check_combination(watch, given)
    try:
        invocation, complete = _invocation(named, given)
    except _NoCases as error:
        print(f"torchcase: {error}", file=sys.stderr)
        return NOTHING_RAN
    if given["collect_only"]:
        return pytest.main([*invocation.arguments, "-q"])
    _check_writable(Path(given["out"] or DEFAULT_OUT))
    if watch:
        from torchcase.watch import loop

        return loop.watch(invocation, lambda: _invocation(named, given)[0], verbose)
    if given["against"] is not None:
        from torchcase.cli.against import run_against

        return run_against(given["against"], invocation, complete, verbose)
    title = given["progress_only"]
    return run_session(
        invocation,
        ProgressOnly(sys.stdout, title) if title else Terminal(sys.stdout, verbose, given["durations"]),
    )[0]


def _check_combination(watch: bool, given: Mapping[str, Any]) -> None:
    for flag in _NOT_WITH_WATCH if watch else ():
        if _value_of(flag, given):
            raise UserError(f"--watch keeps one set of servers for all that is selected. Leave out {flag}.")
    for flag in ("--watch", *_NOT_WITH_AGAINST) if given["against"] is not None else ():
        if _value_of(flag, {**given, "watch": watch}):
            raise UserError(f"--against runs the same cells once on each commit, here. Leave out {flag}.")
    if given["durations"] and (watch or given["against"] is not None):
        raise UserError("--durations is for a single run. Leave it out, or --watch and --against.")
    if given["build"] and given["against"] is None:
        raise UserError("--build is for the commit that --against names. Add that, or leave it out.")


class _NoCases(UserError):
    """The project has nothing to run, which has an exit code of its own."""


def _invocation(named: Sequence[str], options: Mapping[str, Any]) -> tuple[Invocation, dict[str, Any]]:
    """Also returns the options, completed by those that cell ids and --torch stand for."""
    given = {**options, "k": tuple(map(as_keyword, options["k"]))}
    cases = _without_cells_of_tests(named, given)
    files = [file_of(argument) for argument in (*cases, *given["tests"])]
    project = load_project(root_for(files), check_names())
    if not files:
        given["tests"] = tuple(os.path.relpath(project.root / path) for path in project.settings.tests)
        if project.settings.paths or project.case_paths[0].exists():
            cases = [os.path.relpath(path) for path in project.case_paths]
        elif not given["tests"] and not given["target"]:
            advice = "Write a first case with `torchcase new`, or name your pytest tests with --tests."
            raise _NoCases(f"there is no folder {os.path.relpath(project.case_paths[0])}. {advice}")
    paths = list(map(file_of, cases))
    if given["target"] and not given["tests"]:
        raise UserError("--target makes sites in a project's own tests. Name those with --tests PATH.")
    _check_paths(paths)
    is_elsewhere = project.root != Path.cwd() or any(path.is_absolute() for path in paths)
    names_cells = any("::" in case for case in cases)
    if given["tx"] and (is_elsewhere or names_cells):
        raise UserError("--tx: run from the project's root, with relative paths. Pick single cells with -k.")
    given["release"] = given["release"] or tuple(map(json.dumps, _build_releases(given, project, paths)))
    forwarded = (
        f"--rootdir={os.path.relpath(project.root)}",
        # The invocation holds these three apart, since `--watch` changes them for each round.
        *_forwarded({**given, "tests": (), "target": (), "out": None}),
        *(f"--torchcase-release={built}" for built in given["release"]),
    )
    invocation = Invocation(
        project,
        tuple(cases),
        tests=given["tests"],
        targets=given["target"],
        out=Path(given["out"] or DEFAULT_OUT),
        options=forwarded,
        passthrough=tuple(given["passthrough"]),
        is_remote=bool(given["tx"]),
    )
    return invocation, given


def _without_cells_of_tests(named: Sequence[str], given: dict[str, Any]) -> list[str]:
    """Returns the other arguments. A cell of a test becomes --tests, --mode and --device in `given`."""
    rest = []
    for text in named:
        cell = parse_cell(text)
        if cell and is_test_id(cell.case):
            for name, value in {"tests": cell.case, "mode": cell.mode, "device": cell.device}.items():
                given[name] = tuple(dict.fromkeys((*given[name], value)))
        else:
            rest.append(text)
    return rest


def _value_of(flag: str, given: Mapping[str, Any]) -> Any:
    return given[flag.lstrip("-").replace("-", "_")]


def _forwarded(given: Mapping[str, Any]) -> Iterator[str]:
    for option in (*PYTEST_OPTIONS, *TORCHCASE_OPTIONS):
        value = _value_of(option.flag, given)
        if value and option.kind == "switch":
            yield option.pytest_flag
        elif value:
            values = value if option.kind == "repeated" else (value,)
            yield from (f"{option.pytest_flag}={each}" for each in values)
    if given["tx"]:
        yield "--dist=load"


def _build_releases(
    given: Mapping[str, Any], project: Project, paths: list[Path]
) -> list[tuple[str, str, bool]]:
    """Builds the environments for --torch, or for the releases that ciflow labels name.

    Returns the version and the Python of each, and whether only a ciflow label asked for it.
    """
    from torchcase.plugin.run_config import chosen_flows

    flows = chosen_flows(project, list(given["ciflow"]), given["no_default_ciflow"])
    for_flows, provider = not (given["torch"] or given["python"]), given["provider"]
    requests = [release for flow in flows for release in flow.torch] if for_flows else given["torch"]
    if not requests:
        return []
    from torchcase.interpreters import releases

    dependencies = {"pytest"} if given["tests"] else set()
    for file in case_files(map(absolute, paths)):
        # An unreadable case is reported as a cell.
        with contextlib.suppress(UserError):
            dependencies.update(project.read_case(file).dependencies)
    built = []
    for version in releases.resolve(requests, project.settings, provider):
        python = releases.ensure_environment(version, sorted(dependencies), project, provider)
        built.append((version, str(python), for_flows))
    return built


def _check_paths(paths: list[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder. Check the path, or `paths` in pyproject.toml.")
        if path.is_file() and not is_case_name(path):
            raise UserError(
                f"{path}: a case is a .py file, not conftest.py, whose name does not start with `_`."
            )


def _check_writable(folder: Path) -> None:
    """Checks the folder before the run, so that nobody waits for results that cannot be saved."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(
            f"{folder}: cannot write results there: {error.strerror}. Choose another with --out."
        ) from None
