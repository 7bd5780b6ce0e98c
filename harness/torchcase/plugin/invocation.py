"""Translates what `torchcase run` was asked into the arguments of the pytest session that it starts."""

import glob
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from torchcase.case.project import Project, file_of


@dataclass(frozen=True)
class Invocation:
    """One `torchcase run`. `--watch` narrows `cases` and `tests` for each of its rounds."""

    project: Project
    # Folders, case files and cell ids.
    cases: tuple[str, ...]
    # The project's own tests, and the globs of what --target compiles in them.
    tests: tuple[str, ...]
    targets: tuple[str, ...]
    out: Path | None
    # The other options, as pytest spells them.
    options: tuple[str, ...]
    # What followed `--`.
    passthrough: tuple[str, ...]
    # Whether --tx names xdist workers.
    is_remote: bool = False

    @property
    def arguments(self) -> list[str]:
        # For a remote worker, xdist refuses any path among the arguments that it has not copied there itself.
        remote = [f"--override-ini=testpaths={shlex.join(map(glob.escape, self.cases))}"]
        local = [f"./{case}" if case.startswith(("-", "@")) else case for case in self.cases]
        return [
            *(remote if self.is_remote else local),
            *("-p", "torchcase", "--torchcase-from-cli", "--capture=no"),
            # That plugin collects garbage five times over, for the sake of tests that run in this process.
            *("-p", "no:unraisableexception"),
            *(f"--torchcase-path={file_of(case)}" for case in self.cases),
            *(f"--torchcase-tests={test}" for test in self.tests),
            *(f"--torchcase-target={name}" for name in self.targets if self.tests),
            *([f"--torchcase-out={self.out}"] if self.out else ()),
            *self.options,
            *(f"--torchcase-argument={argument}" for argument in self.passthrough),
            # With no cases, this pytest only schedules. The project's settings are for the worker's.
            *(self.passthrough if self.cases else ("--noconftest", f"--config-file={os.devnull}")),
        ]
