"""One pytest session as `torchcase run` starts it, with torchcase's terminal in the place of pytest's."""

import contextlib
import glob
import io
import os
import shlex
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from torchcase.case.project import Project
from torchcase.plugin.progress import TerminalFeed
from torchcase.show.cell_text import printable
from torchcase.show.terminal import Terminal
from torchcase_reports.formats.results import Results

_LAST_LINES = 12


@dataclass(frozen=True)
class Invocation:
    project: Project
    # Folders, case files and cell ids.
    targets: tuple[str, ...]
    # The project's own tests, and what --target compiles in them.
    tests: tuple[str, ...]
    site_globs: tuple[str, ...]
    out: Path | None
    options: tuple[str, ...]
    passthrough: tuple[str, ...]
    is_remote: bool = False

    @property
    def paths(self) -> list[Path]:
        return [Path(target.partition("::")[0]) for target in self.targets]

    @property
    def arguments(self) -> list[str]:
        # For a remote worker, xdist refuses any path among the arguments that it has not copied there itself.
        remote = [f"--override-ini=testpaths={shlex.join(map(glob.escape, self.targets))}"]
        local = [f"./{target}" if target.startswith(("-", "@")) else target for target in self.targets]
        return [
            *(remote if self.is_remote else local),
            *("-p", "torchcase", "--torchcase-driven", "--capture=no"),
            # It collects garbage five times over, for the sake of tests that run in this process.
            *("-p", "no:unraisableexception"),
            *(f"--torchcase-path={path}" for path in self.paths),
            *(f"--torchcase-tests={test}" for test in self.tests),
            *(f"--torchcase-target={name}" for name in self.site_globs if self.tests),
            *([f"--torchcase-out={self.out}"] if self.out else ()),
            *self.options,
            *(f"--torchcase-argument={argument}" for argument in self.passthrough),
            # With no cases, this pytest only schedules. The project's settings are for the worker's.
            *(self.passthrough if self.targets else ("--noconftest", f"--config-file={os.devnull}")),
        ]


def drive(
    invocation: Invocation, terminal: Terminal, plugins: Sequence[object] = ()
) -> tuple[int, Results | None]:
    feed, arguments = TerminalFeed(terminal), invocation.arguments
    with contextlib.redirect_stdout(io.StringIO()) as pytest_output:
        status = pytest.main([*arguments, "--tb=short", "--no-header"], plugins=[feed, *plugins])
    ledger = feed.ledger
    if status == pytest.ExitCode.INTERNAL_ERROR or (ledger and ledger.pytest_failed):
        print(pytest_output.getvalue())
    if ledger is None or ledger.results is None:
        if status == pytest.ExitCode.OK and not {"--co", "--collect-only", "-h", "--help"} & set(arguments):
            print(
                "torchcase: no cell ran. Look in pytest's `addopts` for an option that only lists.",
                file=sys.stderr,
            )
            return pytest.ExitCode.NO_TESTS_COLLECTED, None
        return status, None
    terminal.finish(ledger.results, ledger.problems, invocation.out)
    is_explained = (
        ledger.problems or ledger.pytest_failed or any(cell.fails_run for cell in ledger.results.cells)
    )
    if status == pytest.ExitCode.TESTS_FAILED and not is_explained:
        print("torchcase: no cell failed, but a pytest plugin failed the run. pytest's last words:")
        print(
            printable(textwrap.indent("\n".join(pytest_output.getvalue().splitlines()[-_LAST_LINES:]), "  "))
        )
        print("Turn that plugin off for cases, as with `torchcase run -- --no-cov` or `-- -o addopts=`.")
    return status, ledger.results
