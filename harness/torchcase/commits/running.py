"""Runs `torchcase run` in a worktree, on the commit that is checked out there."""

import json
import sys
import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path

from torchcase.commits.worktree import Worktree, run_logged
from torchcase.worker.process.other_commit import VARIABLE, Redirection
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import Results
from torchcase_reports.formats.results_file import read_results

_LAST_LINES = 20
_SOURCE_FOLDERS = ("src", "python", "lib")


@dataclass(frozen=True)
class Request:
    """What to run, in the terms of the user's working tree."""

    root: Path
    # Folders, files, node ids or cell ids, from the working folder.
    cases: tuple[str, ...]
    tests: tuple[str, ...]
    # Further arguments of `torchcase run`.
    options: tuple[str, ...]
    # A shell command to run first, in the project's root.
    build: str = ""
    # Whether that may install the project, so that its packages rightly come from site-packages.
    may_install: bool = False


class CannotRun(Exception):
    """A commit gave no results."""

    def __init__(self, why: str, last_output: str) -> None:
        super().__init__(why)
        self.why = why
        self._last_output = last_output

    def as_user_error(self, subject: str, advice: str) -> UserError:
        detail = textwrap.indent(f"\n{self._last_output}", "  ") if self._last_output else ""
        return UserError(f"{subject}: {self.why}. {advice}{detail}")


def run_checked_out(worktree: Worktree, request: Request, title: str = "") -> Results:
    """Builds and runs the commit, less the paths that it lacks. With a `title`, it shows its progress."""
    root = worktree.path(request.root)
    if request.build and (output := worktree.build(request.build, root)):
        raise CannotRun("it does not build", _last_lines(output))
    cases, tests = (_in_worktree(worktree, named) for named in (request.cases, request.tests))
    if not (cases or tests):
        raise CannotRun("it has none of these cases or tests", "")
    out, log, strays = (worktree.scratch / name for name in ("results", "run.log", "strays"))
    for earlier in (out / "results.json", strays):
        earlier.unlink(missing_ok=True)

    packages = [] if request.may_install else _own_packages(root)
    redirection = Redirection(str(worktree.users.top), str(worktree.own.top), packages, str(strays))
    variables = {
        VARIABLE: json.dumps(asdict(redirection)),
        "TORCHCASE_COMMIT": "",
        "TORCHCASE_BASE_COMMIT": "",
    }
    command = [sys.executable, "-P", "-m", "torchcase", "run", *cases, *(f"--tests={one}" for one in tests)]
    command += [f"--out={out}", *([f"--progress-only={title}"] if title else ())]
    command += [option for option in request.options if tests or not option.startswith("--target=")]
    here = worktree.path(Path.cwd()) if Path.cwd().resolve().is_relative_to(worktree.users.top) else root
    run_logged(command, here if here.is_dir() else worktree.own.top, variables, log, bool(title))

    if strays.exists():
        raise UserError(
            f"another commit's cells imported {strays.read_text().splitlines()[0]}, which is not its code. "
            "Install the project with `pip install -e`, and let no code name the working tree's path."
        )
    if not (out / "results.json").exists():
        raise CannotRun("its run gave no results", _last_lines(log.read_text(errors="replace")))
    return read_results(out / "results.json")


def _in_worktree(worktree: Worktree, named: tuple[str, ...]) -> list[str]:
    parts = (text.partition("::") for text in named)
    moved = ((worktree.path(Path(file)), separator + rest) for file, separator, rest in parts)
    return [f"{path}{rest}" for path, rest in moved if path.exists()]


def _own_packages(root: Path) -> list[str]:
    """Names the packages and modules in the folders in which projects keep theirs."""
    sources = [root / name for name in _SOURCE_FOLDERS if not (root / name / "__init__.py").exists()]
    packages = (file.parent.name for folder in (root, *sources) for file in folder.glob("*/__init__.py"))
    return [*packages, *(file.stem for folder in sources for file in folder.glob("*.py"))]


def _last_lines(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-_LAST_LINES:])
