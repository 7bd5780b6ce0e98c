"""Runs tasks on several cores. Each process has its own fork servers, and a scratch folder."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol, TypeVar

from torchcase.case.declaration import Case
from torchcase.case.header import read_case
from torchcase.checks import check_names
from torchcase.execute.machine import Machine
from torchcase.experiment.scratch import Scratch
from torchcase.interpreters.choice import Interpreter
from torchcase.modes.mode import Mode
from torchcase.worker.process.reaper import die_with_parent

Reply = TypeVar("Reply")
# What an experiment's own source is saved as, in the machine's root.
FILE_NAME = "experiment.py"


@dataclass(frozen=True)
class ProcessSetup:
    """What each process needs to know."""

    interpreter: Interpreter
    # Its servers start to warm up for these at once.
    modes: tuple[Mode, ...]
    import_paths: tuple[Path, ...]
    # Whether an experiment is unable to change files outside its scratch folder and the kernel caches.
    is_confined: bool


@dataclass(frozen=True, eq=False)
class Workspace:
    """What a task is given in the process that runs it."""

    machine: Machine
    interpreter: Interpreter
    scratch: Scratch

    def submit(self, task: Callable[..., Reply], *arguments: Any) -> Future[Reply]:
        """Runs a further task at once, in this process."""
        reply: Future[Reply] = Future()
        reply.set_result(task(self, *arguments))
        return reply


class Executor(Protocol):
    def submit(self, task: Callable[..., Reply], *arguments: Any) -> Future[Reply]:
        """Has `task(workspace, *arguments)` called."""


class Processes:
    def __init__(self, executor: futures.Executor) -> None:
        self._executor = executor

    def submit(self, task: Callable[..., Reply], *arguments: Any) -> Future[Reply]:
        return self._executor.submit(_run, task, *arguments)


def saved_case(source: str, folder: Path) -> Case:
    path = folder / FILE_NAME
    path.write_text(source, encoding="utf-8")
    (case,) = read_case(path, folder, {}, check_names()).programs()
    return case


@contextlib.contextmanager
def started_processes(setup: ProcessSetup, width: int) -> Iterator[Processes]:
    """Starts `width` processes, and ends them afterwards."""
    with tempfile.TemporaryDirectory(prefix="torchcase-pool-", ignore_cleanup_errors=True) as folder:
        others = set(multiprocessing.active_children())
        context = multiprocessing.get_context("spawn")
        with futures.ProcessPoolExecutor(width, context, _start, (setup, Path(folder))) as executor:
            try:
                # Each starts a process, whose server then boots while the caller prepares experiments.
                for _ in range(width):
                    executor.submit(time.sleep, 0)
                yield Processes(executor)
            finally:
                for child in set(multiprocessing.active_children()) - others:
                    child.terminate()


# The rest runs in the started processes, each of which has one of these.
_workspace: Workspace


def _start(setup: ProcessSetup, folder: Path) -> None:
    global _workspace
    die_with_parent()
    # Each core has an experiment of its own, which a spinning thread would hold up.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # GNU's OpenMP lets this overrule the policy, and the workers' own default is higher.
    os.environ.setdefault("GOMP_SPINCOUNT", "0")
    scratch = Scratch.inside(folder)
    # Every worker that this process starts inherits them, whichever way it is started.
    os.environ.update(scratch.variables(setup.is_confined))
    tempfile.tempdir = str(scratch.temporary)
    _workspace = Workspace(Machine(scratch.work, setup.import_paths), setup.interpreter, scratch)
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, _stop)
    _workspace.machine.prepare(setup.interpreter, setup.modes)


def _run(task: Callable[..., Reply], *arguments: Any) -> Reply:
    # The supervisor of a job ends its processes as an interrupt passes through it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return task(_workspace, *arguments)
    except KeyboardInterrupt:
        _stop()
    finally:
        signal.signal(signal.SIGTERM, _stop)


def _stop(*_: object) -> NoReturn:
    _workspace.machine.close()
    os._exit(0)
