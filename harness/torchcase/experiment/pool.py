"""Asks one question of many experiments, on as many cores as its executor has."""

import time
from collections.abc import Callable, Iterable
from concurrent import futures
from concurrent.futures import Future
from typing import Any, TypeVar

from torchcase.experiment.processes import Executor, Workspace
from torchcase.experiment.question import Experiment, Goal, Result
from torchcase.experiment.runner import Runner
from torchcase.judge.runs import Runs
from torchcase.plan.cells import Planned
from torchcase.worker.protocol.exploring import Transcript
from torchcase_reports.errors import UserError

Reply = TypeVar("Reply")


class OutOfTime(Exception):
    """The pool's deadline has passed."""


class Pool:
    """Hands experiments to an executor. One that is submitted twice runs once.

    None may run longer than the `timeout` of the planned case. `deadline` is by `time.monotonic`.
    """

    def __init__(
        self, executor: Executor, width: int, deadline: float | None, planned: Planned, goal: Goal
    ) -> None:
        self.width = width
        self._executor = executor
        self._deadline = deadline
        self._planned = planned
        self._goal = goal
        self._submitted: dict[Experiment, Future[Result]] = {}

    @property
    def runs(self) -> int:
        return len(self._submitted)

    def submit(self, experiment: Experiment) -> Future[Result]:
        if experiment not in self._submitted:
            self._submitted[experiment] = self._ask(Runner.run, experiment, Result("invalid"))
        return self._submitted[experiment]

    def run_afresh(self, experiment: Experiment, times: int = 1) -> list[Result]:
        replies = [self._ask(Runner.run, experiment, Result("invalid")) for _ in range(times)]
        self.wait(replies, futures.ALL_COMPLETED)
        return [reply.result() for reply in replies]

    def transcript(self, experiment: Experiment) -> Transcript:
        reply = self._ask(Runner.transcript, experiment, Transcript())
        self.wait([reply])
        return reply.result()

    def wait(self, replies: Iterable[Future[Any]], until: str = futures.FIRST_COMPLETED) -> None:
        """Waits for replies, or raises OutOfTime."""
        futures.wait(replies, self._deadline and max(0, self._deadline - time.monotonic()), until)
        self._keep_deadline()

    def _ask(
        self, question: Callable[[Runner, Experiment], Reply], experiment: Experiment, if_unreadable: Reply
    ) -> Future[Reply]:
        self._keep_deadline()
        return self._executor.submit(_answer, self._planned, self._goal, question, experiment, if_unreadable)

    def _keep_deadline(self) -> None:
        if self._deadline and time.monotonic() >= self._deadline:
            raise OutOfTime


def _answer(
    workspace: Workspace,
    planned: Planned,
    goal: Goal,
    question: Callable[[Runner, Experiment], Reply],
    experiment: Experiment,
    if_unreadable: Reply,
) -> Reply:
    # An experiment must not pass on what an earlier one has saved.
    workspace.scratch.clear()
    runs = Runs(workspace.machine, planned.case, planned.interpreter, planned.device)
    try:
        return question(Runner(runs, goal, workspace.scratch.work), experiment)
    except UserError:
        return if_unreadable
