"""Gets the results of the commit that `run --against` names, and keeps them for next time."""

import contextlib
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torchcase
import torchcase_reports
from torchcase.commits.git import Git
from torchcase.commits.running import CannotRun, Request, run_checked_out
from torchcase.commits.worktree import worktree_of
from torchcase.interpreters.cache import cache_root
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import SKIPPED, Results
from torchcase_reports.formats.results_file import read_results, write_results

_MAX_KEPT = 50
# These differ from one shell or terminal to the next. Any other variable may change what a test does.
_OF_THE_SESSION = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|PYTEST_CURRENT_TEST|(SSH|GIT|TERM|TMUX|XDG_SESSION|VSCODE).*"
)
_LIST_PACKAGES = """
import pathlib, sys
installed = (one for folder in sys.path[1:] for one in pathlib.Path(folder).glob("*-info"))
print(sys.version, sorted((one.name, one.lstat().st_mtime) for one in installed))
"""


def kept_results(commit: str, request: Request, pythons: Sequence[str]) -> Path:
    """Returns the file that holds the commit's results for this request in this environment, once it ran."""
    key = hashlib.sha256(ascii((request, Path.cwd(), *_environment(pythons))).encode()).hexdigest()
    return cache_root() / "commits" / f"{commit}-{key[:16]}.json"


def baseline_results(git: Git, commit: str, request: Request, kept: Path, name: str) -> Results:
    """Runs the commit, unless `kept` has its results. Raises UserError if they can show nothing."""
    with contextlib.suppress(UserError):
        return read_results(kept)
    try:
        with worktree_of(git) as worktree:
            worktree.check_out(commit)
            results = run_checked_out(worktree, request, title=name)
        _check_usable(results)
    except CannotRun as error:
        advice = "Choose another commit, or prepare this one with --build COMMAND."
        raise error.as_user_error(f"cannot compare with {name}", advice) from None
    if _is_worth_keeping(results):
        write_results(results, kept)
        for old in sorted(kept.parent.glob("*.json"), key=os.path.getmtime)[:-_MAX_KEPT]:
            old.unlink(missing_ok=True)
    return results


def _check_usable(results: Results) -> None:
    if results.stopped:
        raise CannotRun("its run ended early", results.stopped)
    for cell in results.cells:
        if cell.broken_environment:
            raise CannotRun(f"{cell.id} cannot run on this machine", cell.reason)
    if not any(cell.verdict in ("pass", "known", "flaky", "fixed") or cell.sketch for cell in results.cells):
        failed = next((cell for cell in results.cells if cell.verdict not in SKIPPED), None)
        said = failed and f"{failed.id}: {failed.reason or failed.findings[0].message}"
        raise CannotRun("none of its cells ran to its end", said or "")


def _is_worth_keeping(results: Results) -> bool:
    """Says whether the next run would give the same. A timeout or a missing file may not last."""
    findings = (found for cell in results.cells for found in cell.findings)
    has_run_out = any(found.check in ("timeout", "memory") for found in findings)
    return not has_run_out and all(cell.verdict not in ("error", "flaky") for cell in results.cells)


def _environment(pythons: Sequence[str]) -> Iterator[object]:
    """Yields what else the results depend on: variables, installed packages, and torchcase itself."""
    yield sorted(item for item in os.environ.items() if not _OF_THE_SESSION.fullmatch(item[0]))
    for python in pythons or [sys.executable]:
        with contextlib.suppress(OSError):
            yield subprocess.run([python, "-c", _LIST_PACKAGES], capture_output=True, check=False).stdout
    for package in (torchcase, torchcase_reports):
        yield max(file.stat().st_mtime for file in Path(package.__path__[0]).rglob("*.py"))
