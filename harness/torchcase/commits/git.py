"""Runs git in one working tree."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from torchcase_reports.errors import UserError

# git sets these for a hook, such as pre-push. They would aim commands in our worktree at the user's index.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}


@dataclass(frozen=True)
class Git:
    """A working tree, by its top folder."""

    top: Path

    @classmethod
    def around(cls, folder: Path) -> "Git":
        found = cls(folder).attempt("rev-parse", "--show-toplevel")
        if found.returncode:
            raise UserError(
                f"{folder}: other commits need a git repository. git says: {found.stderr.strip()}"
            )
        return cls(Path(found.stdout.removesuffix("\n")).resolve())

    def attempt(self, *arguments: str | Path) -> "subprocess.CompletedProcess[str]":
        # The user's hooks are for their own checkouts. Without optional locks, `status` writes no index.
        command = ["git", "--no-optional-locks", "-c", f"core.hooksPath={os.devnull}", *arguments]
        try:
            return subprocess.run(
                command,
                cwd=self.top,
                env=environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="surrogateescape",
                check=False,
            )
        except OSError as error:
            raise UserError(f"cannot run git: {error.strerror}. Install it, or put it on PATH.") from None

    def __call__(self, *arguments: str | Path) -> str:
        """Returns what the command prints. Raises UserError if it fails."""
        done = self.attempt(*arguments)
        if done.returncode:
            raise UserError(f"git {arguments[0]} failed in {self.top}: {done.stderr.strip() or done.stdout}")
        return done.stdout.strip()

    def commit(self, ref: str) -> str:
        found = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        if found.returncode:
            raise UserError(f"{ref!r} names no commit in {self.top}. Check it, or get it with `git fetch`.")
        return found.stdout.strip()

    def title(self, commit: str) -> str:
        return self("log", "-1", "--no-show-signature", "--format=%h %s", commit, "--")
