"""Run cases in each of their modes and compare them with eager. Arguments after `--` go to pytest."""

import argparse
import contextlib
import glob
import io
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from torchcase.case.project import Project, case_files, is_case_name, load_project, root_for
from torchcase.plugin import shared_options
from torchcase_reports.errors import UserError

DEFAULT_OUT = "torchcase-results"
_PYTEST_VALUES = {
    "-k": ("EXPRESSION", "run the cells whose id matches"),
    "-m": ("TAG", "run the cases with this tag, or a pytest marker expression"),
    "-n": ("N", "run on N workers"),
    "--junitxml": ("FILE", "also write JUnit XML"),
    "--maxfail": ("N", "stop after N failures"),
    "--tx": ("SPEC", "add an xdist worker, such as ssh=HOST//chdir=CHECKOUT"),
}
_PYTEST_SWITCHES = {
    "-x": "stop at the first failure",
    "--lf": "run what failed last time",
    "--ff": "run what failed last time first",
    "--collect-only": "list the cells and stop",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="folders, case files or cell ids (cases/)")
    for name, settings in shared_options().items():
        parser.add_argument(f"--{name}", **settings)
    parser.add_argument("--torch", action="append", metavar="VERSION", help="a release or a range of them")
    parser.add_argument("--provider", choices=("uv", "conda"), help="what builds the --torch environments")
    parser.add_argument("-v", "--verbose", action="store_true", help="show every cell, not only failures")
    group = parser.add_argument_group("passed on to pytest")
    for flag, (metavar, text) in _PYTEST_VALUES.items():
        group.add_argument(flag, dest=flag, action="append", metavar=metavar, help=text)
    for flag, text in _PYTEST_SWITCHES.items():
        group.add_argument(flag, dest=flag, action="store_true", help=text)
    parser.set_defaults(passthrough=[], out=DEFAULT_OUT)


def execute(options: argparse.Namespace) -> int:
    project = load_project(root_for([Path(path.partition("::")[0]) for path in options.paths]))
    targets = options.paths or [os.path.relpath(path) for path in project.case_paths]
    paths = [Path(target.partition("::")[0]) for target in targets]
    if not options.paths and not project.settings.paths and not paths[0].exists():
        print(
            f"torchcase: there is no folder {paths[0]}. Write a first case with `torchcase new`.",
            file=sys.stderr,
        )
        return pytest.ExitCode.NO_TESTS_COLLECTED
    _check_paths(paths)
    arguments = [
        *_targets(targets, project, remote=bool(getattr(options, "--tx"))),
        *("-p", "torchcase", "--capture=no", f"--rootdir={os.path.relpath(project.root)}"),
        *(f"--torchcase-path={path}" for path in paths),
        *_forwarded(options),
        *(f"--torchcase-release={json.dumps(built)}" for built in _build_releases(options, project, paths)),
        *options.passthrough,
    ]
    if getattr(options, "--collect-only"):
        return pytest.main([*arguments, "-q"])
    _check_writable(Path(options.out))
    return _drive(arguments, options)


def _drive(arguments: list[str], options: argparse.Namespace) -> int:
    from torchcase.plugin.terminal import Terminal

    terminal = Terminal(sys.stdout, options.verbose)
    with contextlib.redirect_stdout(io.StringIO()) as pytest_output:
        status = pytest.main([*arguments, "--tb=short", "--no-header"], plugins=[terminal])
    results = terminal.results
    # What went wrong inside pytest itself, only pytest can explain.
    if status == pytest.ExitCode.INTERNAL_ERROR or (results and results.stopped.startswith("pytest")):
        print(pytest_output.getvalue())
    if results is not None:
        terminal.finish(Path(options.out))
    return status


def _targets(targets: list[str], project: Project, remote: bool) -> list[str]:
    if not remote:
        return [f"./{target}" if target.startswith(("-", "@")) else target for target in targets]
    if project.root != Path.cwd() or any("::" in target or Path(target).is_absolute() for target in targets):
        raise UserError("--tx: run from the project's root, with relative paths. Pick single cells with -k.")
    # For a remote worker, xdist refuses any path among the arguments that it has not copied there itself.
    return [f"--override-ini=testpaths={shlex.join(map(glob.escape, targets))}"]


def _forwarded(options: argparse.Namespace) -> list[str]:
    given = vars(options)
    arguments = [flag for flag in _PYTEST_SWITCHES if given[flag]]
    for flag in _PYTEST_VALUES:
        arguments += [f"{flag}={value}" for value in given[flag] or ()]
    if given["--tx"]:
        arguments.append("--dist=load")
    for name in shared_options():
        value = given[name.replace("-", "_")]
        values = value if isinstance(value, list) else [value] if value else []
        arguments += [f"--torchcase-{name}" + ("" if each is True else f"={each}") for each in values]
    return arguments


def _build_releases(options: argparse.Namespace, project: Project, paths: list[Path]) -> list[list[object]]:
    from torchcase.plugin.request import chosen_flows

    flows = chosen_flows(project, options.ciflow or [], options.no_default_ciflow)
    for_flows = not (options.torch or options.python)
    requests = [release for flow in flows for release in flow.torch] if for_flows else options.torch
    if not requests:
        return []
    from torchcase.interpreters import releases

    dependencies: set[str] = set()
    for file in case_files(Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100
        # An unreadable case is reported as a cell.
        with contextlib.suppress(UserError):
            dependencies.update(project.read_case(file).dependencies)
    return [
        [
            version,
            str(releases.ensure_environment(version, sorted(dependencies), project, options.provider)),
            for_flows,
        ]
        for version in releases.resolve(requests, project.settings, options.provider)
    ]


def _check_paths(paths: list[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder. Check the path, or `paths` in pyproject.toml.")
        if path.is_file() and not is_case_name(path):
            raise UserError(
                f"{path}: a case is a .py file, not conftest.py, whose name does not start with `_`."
            )


def _check_writable(folder: Path) -> None:
    """Before the run, so that nobody waits for results that cannot be saved."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(
            f"{folder}: cannot write results there: {error.strerror}. Choose another with --out."
        ) from None
