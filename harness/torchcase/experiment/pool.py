"""Runs experiments on several cores. Each process has its own fork servers, and a scratch folder."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from torchcase.execute.machine import Machine
from torchcase.experiment.question import Experiment, Goal, Result
from torchcase.experiment.runner import Runner
from torchcase.experiment.scratch import Scratch
from torchcase.judge.runs import Runs
from torchcase.plan.cells import Planned
from torchcase.worker.process.reaper import die_with_parent
from torchcase.worker.protocol.exploring import Transcript
from torchcase_reports.errors import UserError

Reply = TypeVar("Reply")


class OutOfTime(Exception):
    """The pool's deadline has passed."""


@dataclass(frozen=True)
class PoolSetup:
    """What each process of a pool needs to know."""

    # No experiment may run longer than this case's `timeout`.
    planned: Planned
    goal: Goal
    import_paths: tuple[Path, ...]
    # Whether an experiment is unable to change files outside its scratch folder and the kernel caches.
    is_confined: bool


class Pool:
    """Hands experiments to its processes. One that is submitted twice runs once."""

    def __init__(self, executor: futures.Executor, width: int, deadline: float | None) -> None:
        self.width = width
        self._executor = executor
        self._deadline = deadline
        self._submitted: dict[Experiment, Future[Result]] = {}

    @property
    def runs(self) -> int:
        return len(self._submitted)

    def submit(self, experiment: Experiment) -> Future[Result]:
        if experiment not in self._submitted:
            self._submitted[experiment] = self._executor.submit(
                _ask, Runner.run, experiment, Result("invalid")
            )
        return self._submitted[experiment]

    def run_afresh(self, experiment: Experiment, times: int = 1) -> list[Result]:
        replies = [
            self._executor.submit(_ask, Runner.run, experiment, Result("invalid")) for _ in range(times)
        ]
        self.wait(replies, futures.ALL_COMPLETED)
        return [reply.result() for reply in replies]

    def transcript(self, experiment: Experiment) -> Transcript:
        reply = self._executor.submit(_ask, Runner.transcript, experiment, Transcript())
        self.wait([reply])
        return reply.result()

    def wait(self, replies: Iterable[Future[Any]], until: str = futures.FIRST_COMPLETED) -> None:
        """Waits for replies, or raises OutOfTime."""
        futures.wait(replies, self._deadline and max(0, self._deadline - time.monotonic()), until)
        if self._deadline and time.monotonic() >= self._deadline:
            raise OutOfTime


@contextlib.contextmanager
def started_pool(setup: PoolSetup, width: int, deadline: float | None) -> Iterator[Pool]:
    """Starts `width` processes, and ends them afterwards. `deadline` is by `time.monotonic`."""
    with tempfile.TemporaryDirectory(prefix="torchcase-pool-", ignore_cleanup_errors=True) as folder:
        others = set(multiprocessing.active_children())
        context = multiprocessing.get_context("spawn")
        with futures.ProcessPoolExecutor(width, context, _start, (setup, Path(folder))) as executor:
            try:
                # Each starts a process, whose server then boots while the caller prepares experiments.
                for _ in range(width):
                    executor.submit(time.sleep, 0)
                yield Pool(executor, width, deadline)
            finally:
                for child in set(multiprocessing.active_children()) - others:
                    child.terminate()


# The rest runs in the pool's processes, each of which has one of these.
_scratch: Scratch
_machine: Machine
_runner: Runner


def _start(setup: PoolSetup, folder: Path) -> None:
    global _scratch, _machine, _runner
    die_with_parent()
    # Each core has an experiment of its own, which a spinning thread would hold up.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    _scratch, planned = Scratch.inside(folder), setup.planned
    # Every worker that this process starts inherits them, whichever way it is started.
    os.environ.update(_scratch.variables(setup.is_confined))
    tempfile.tempdir = str(_scratch.temporary)
    _machine = Machine(_scratch.work, setup.import_paths)
    _runner = Runner(
        Runs(_machine, planned.case, planned.interpreter, planned.device), setup.goal, _scratch.work
    )
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, _stop)
    _machine.prepare(planned.interpreter, [planned.mode])


def _ask(
    question: Callable[[Runner, Experiment], Reply], experiment: Experiment, if_unreadable: Reply
) -> Reply:
    # The supervisor of a job ends its processes as an interrupt passes through it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # An experiment must not pass on what an earlier one has saved.
        _scratch.clear()
        return question(_runner, experiment)
    except UserError:
        return if_unreadable
    except KeyboardInterrupt:
        _stop()
    finally:
        signal.signal(signal.SIGTERM, _stop)


def _stop(*_: object) -> NoReturn:
    _machine.close()
    os._exit(0)
