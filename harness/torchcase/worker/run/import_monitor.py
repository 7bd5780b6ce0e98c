"""Times the program's imports, and notices if a preloaded module was imported too soon.

It was too soon if the program changes an environment variable or the like before it asks for that module.
"""

from __future__ import annotations

import builtins
import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch

from .. import torch_compat
from ..errors import CaseError
from ..protocol.answer import Answer
from ..protocol.jobs import ProgramJob
from ..record import failure, global_flags


class _ImportMonitor:
    """Takes the place of `__import__` until the compiler first runs."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.changed = ""
        self._original: Any = None
        # The packages that were imported ahead, until the program asks for them.
        self._awaited: set[str] = set()
        self._state_at_start: dict[str, str] = {}
        self._is_importing = False

    def start(self, job: ProgramJob) -> None:
        self._original, builtins.__import__ = builtins.__import__, self.hook
        for name in job.preload.imports_first:
            try:
                __import__(name)
            except Exception as error:  # noqa: BLE001 - the user's module
                message = f"importing {name}, which `preload` names, raised {failure.summary(error)}"
                raise CaseError(message, header_word=name) from None
        ahead = (name for name in (*job.preload.modules, *job.preload.imports_first) if name in sys.modules)
        self._awaited = {name.partition(".")[0] for name in ahead}
        self._state_at_start = _with_path() if self._awaited else {}

    def stop(self) -> None:
        if self._original and builtins.__import__ == self.hook:
            builtins.__import__ = self._original

    def hook(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if level or torch_compat.is_under_dynamo():
            return self._original(name, globals, locals, fromlist, level)
        package = name.partition(".")[0]
        if package in self._awaited:
            self._awaited.remove(package)
            self.changed = self.changed or first_change(self._state_at_start, _with_path())
        if self._is_importing or package == "torch":
            return self._original(name, globals, locals, fromlist, level)
        self._is_importing, started = True, time.perf_counter()
        try:
            return self._original(name, globals, locals, fromlist, level)
        finally:
            self._is_importing = False
            self.seconds[package] = self.seconds.get(package, 0) + time.perf_counter() - started


_MONITOR = _ImportMonitor()
torch_compat.never_compile(_ImportMonitor.hook.__code__)
# Call it before the compiler runs, which must find Python's own `__import__`.
stop = _MONITOR.stop


@contextlib.contextmanager
def monitoring(job: ProgramJob) -> Iterator[None]:
    try:
        _MONITOR.start(job)
        yield
    finally:
        stop()


def report(answer: Answer) -> None:
    answer.process.changed_before_import = _MONITOR.changed
    answer.process.import_seconds = {
        name: seconds for name, seconds in _MONITOR.seconds.items() if seconds > 0.01
    }


def process_state() -> dict[str, str]:
    """Returns what a module may consult while it is imported."""
    variables = {f"the variable {name}": value for name, value in os.environ.items()}
    return {
        **variables,
        **global_flags.read(),
        "the number of threads": str(torch.get_num_threads()),
        "the working folder": os.path.realpath(os.curdir),
    }


def first_change(before: dict[str, str], after: dict[str, str]) -> str:
    return next((name for name in {**before, **after} if before.get(name) != after.get(name)), "")


def _with_path() -> dict[str, str]:
    return {**process_state(), "sys.path": str(sys.path)}
