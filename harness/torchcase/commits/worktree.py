"""Checks other commits out in a separate git worktree, which leaves the user's files and index alone."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from torchcase.commits.git import Git, environment
from torchcase.interpreters.cache import cache_root
from torchcase_reports.errors import UserError

# Tools such as setuptools-scm write these on install, git ignores them, and a package may not import without.
_GENERATED = ("_version.py", "version.py")


@dataclass(frozen=True)
class Worktree:
    """A detached worktree of the user's repository."""

    own: Git
    users: Git
    # For files that must not lie in the worktree, such as logs.
    scratch: Path

    def path(self, in_working_tree: Path) -> Path:
        """Returns the same place in this worktree. A case that is a link keeps its own name."""
        real = in_working_tree.resolve() if in_working_tree.is_dir() else _through_folder(in_working_tree)
        if not real.is_relative_to(self.users.top):
            raise UserError(
                f"{in_working_tree} is outside the repository {self.users.top}, so no commit has it."
            )
        return self.own.top / real.relative_to(self.users.top)

    def check_out(self, commit: str) -> None:
        """Leaves untracked files where they are, so that a build can go on from the last one."""
        self.own("checkout", "--quiet", "--force", "--detach", commit, "--")
        for name in self._generated_files:
            copy = self.own.top / name
            if copy.parent.is_dir() and not copy.exists():
                shutil.copyfile(self.users.top / name, copy)

    @cached_property
    def _generated_files(self) -> list[str]:
        """Listed once, since git walks every ignored folder for it, a virtual environment too."""
        patterns = (f":(glob)**/{name}" for name in _GENERATED)
        ignored = self.users("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *patterns)
        return list(filter(None, ignored.split("\0")))

    def build(self, command: str, folder: Path) -> str | None:
        """Runs the user's shell command. Returns what it printed, if it failed."""
        log = self.scratch / "build.log"
        status = run_logged(["sh", "-c", command], folder if folder.is_dir() else self.own.top, {}, log)
        return f"{log.read_text(errors='replace')}It exited with status {status}." if status else None


@contextlib.contextmanager
def worktree_of(users: Git) -> Iterator[Worktree]:
    """Makes a worktree with nothing checked out, and removes it however the block ends."""
    parent = cache_root() / "worktrees"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=parent)).resolve()
    except OSError as error:
        raise UserError(f"{parent}: cannot write there: {error.strerror}. Set TORCHCASE_CACHE_DIR.") from None
    # Under the same name, since some projects are imported by that of their folder.
    top = scratch / "tree" / users.top.name
    with _interrupted_by_sigterm():
        try:
            _remove_abandoned(users, scratch.parent)
            users("worktree", "add", "--quiet", "--detach", "--no-checkout", top)
            yield Worktree(Git(top), users, scratch)
        finally:
            _remove(users, top)


def run_logged(
    command: list[str], folder: Path, variables: dict[str, str], log: Path, shows_progress: bool = False
) -> int:
    """Runs a command with its output in `log`. With `shows_progress`, only its stderr goes there."""
    with log.open("wb") as file:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment() | variables,
            stdin=subprocess.DEVNULL,
            stdout=None if shows_progress else file,
            stderr=file,
            process_group=0,
        )
        try:
            return process.wait()
        except BaseException:
            # It must be gone before its worktree is.
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()
            raise


def _through_folder(file: Path) -> Path:
    return file.absolute().parent.resolve() / file.name


def _remove(users: Git, top: Path) -> None:
    users.attempt("worktree", "remove", "--force", "--force", top)
    shutil.rmtree(top.parents[1], ignore_errors=True)


def _remove_abandoned(users: Git, parent: Path) -> None:
    """Removes the worktrees of runs that were killed. `git worktree prune` might take one of the user's."""
    for line in users("worktree", "list", "--porcelain").splitlines():
        top = Path(line.removeprefix("worktree "))
        if line.startswith("worktree ") and top.parents[2:3] == (parent,):
            owner = top.parents[1].name.partition("-")[0]
            if owner.isdigit() and not psutil.pid_exists(int(owner)):
                _remove(users, top)


@contextlib.contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
