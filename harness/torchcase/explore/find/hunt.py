"""Runs one search: keeps the processes busy, the most promising work first, until the time is up."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future
from functools import partial
from typing import Any, Protocol

from torchcase.experiment.processes import Executor, Workspace
from torchcase.explore.find import reduce
from torchcase.explore.find.confirm import Found, confirm
from torchcase.explore.find.coverage import Coverage
from torchcase.explore.find.existing import ExistingCase, holder_of
from torchcase.explore.find.findings import Bug, Findings
from torchcase.explore.find.leads import BatchResult, Lead, screen_batch
from torchcase.explore.find.plan import Batch, batches
from torchcase.explore.find.program import Start

# For shrinking one program: at most this many seconds, and this share of those that are left.
_SHRINKING_SECONDS = 120
_SHRINKING_SHARE = 0.5
# Few calls that eager refuses come to anything, so only this many are tried for each batch.
_REFUSALS_PER_BATCH = 3
_OVERTIME_SECONDS = 30
_POLL_SECONDS = 0.5


class Listener(Protocol):
    def progressed(self) -> None: ...

    def found(self, bug: Bug) -> None:
        """Gets a new bug, and gets it again whenever its case has become smaller."""

    def merged(self, bug: Bug) -> None:
        """Gets a bug that, once it was small, turned out to be another."""


class Hunt:
    def __init__(
        self,
        executor: Executor,
        groups: Iterator[Sequence[Start]],
        seed: int,
        existing: Sequence[ExistingCase],
        listener: Listener,
    ) -> None:
        self.findings = Findings()
        self.coverage = Coverage()
        # Faults of torchcase itself. Each has cost one task, and the search went on.
        self.errors: list[BaseException] = []
        self._executor = executor
        self._batches = batches(groups, seed, self.coverage.obstacles)
        self._existing = existing
        self._listener = listener
        # Each task that is under way, with what takes its result.
        self._running: dict[Future[Any], Callable[[Any], None]] = {}
        self._to_reduce: deque[Bug] = deque()
        self._to_shrink: deque[Bug] = deque()
        self._refusals_due = 0

    def run(self, width: int, deadline: float) -> None:
        """Returns at the deadline, which is by `time.monotonic`, or when there is nothing to search."""
        while (left := deadline - time.monotonic()) > 0 or self._needs_overtime(left):
            has_started = len(self._running) < width and self._start_task(left)
            if not (has_started or self._running):
                return
            done, _ = futures.wait(
                self._running, 0 if has_started else _POLL_SECONDS, futures.FIRST_COMPLETED
            )
            for task in done:
                self._take(task)
            self._listener.progressed()

    def _take(self, task: Future[Any]) -> None:
        taker, error = self._running.pop(task), task.exception()
        if error is None or isinstance(error, futures.BrokenExecutor):
            taker(task.result())
        else:
            self.errors.append(error)

    def _needs_overtime(self, seconds_left: float) -> bool:
        """Says whether the search would end green with a difference that it has seen and not judged."""
        is_green = all(bug.holder for bug in self.findings.bugs)
        return is_green and self.findings.open_leads > 0 and -seconds_left < _OVERTIME_SECONDS

    def _start_task(self, seconds_left: float) -> bool:
        submit = self._executor.submit
        is_idle = not (self._to_reduce or self._to_shrink)
        if lead := self.findings.next_lead(with_refusals=is_idle and self._refusals_due > 0):
            self._refusals_due -= bool(lead.refusal)
            self._running[submit(_followed, lead, self._existing)] = partial(self._take_finding, lead)
        elif seconds_left <= 0:
            return False
        elif self._to_reduce:
            bug = self._to_reduce.popleft()
            self._running[submit(reduce.with_small_tensors, bug.found)] = partial(self._take_reduced, bug)
        elif self._to_shrink:
            bug, seconds = self._to_shrink.popleft(), min(_SHRINKING_SECONDS, _SHRINKING_SHARE * seconds_left)
            self._running[submit(_shrunk, bug.found, seconds, self._existing)] = partial(
                self._take_shrunk, bug
            )
        else:
            for batch in self._batches:
                if batch:
                    self._running[submit(screen_batch, batch)] = partial(self._take_leads, batch)
                return True
            return False
        return True

    def _take_leads(self, batch: Batch, result: BatchResult) -> None:
        self.coverage.add(batch, result)
        self.findings.add_leads(result.leads)
        self._refusals_due = _REFUSALS_PER_BATCH

    def _take_finding(self, lead: Lead, result: tuple[Found | None, str]) -> None:
        found, holder = result
        bug = self.findings.settle(lead, found, holder)
        if bug and not bug.holder:
            self._listener.found(bug)
            self._to_reduce.append(bug)

    def _take_reduced(self, bug: Bug, smaller: Found) -> None:
        bug.found = smaller
        self._listener.found(bug)
        if reduce.has_long_program(smaller):
            self._to_shrink.append(bug)

    def _take_shrunk(self, bug: Bug, result: tuple[Found, str]) -> None:
        bug.found, bug.holder = result
        if bug.holder or self.findings.merge(bug):
            self._listener.merged(bug)
        else:
            self._listener.found(bug)


def _followed(workspace: Workspace, lead: Lead, existing: Sequence[ExistingCase]) -> tuple[Found | None, str]:
    found = confirm(workspace, lead)
    return found, holder_of(workspace, found, existing) if found else ""


def _shrunk(
    workspace: Workspace, found: Found, seconds: float, existing: Sequence[ExistingCase]
) -> tuple[Found, str]:
    smaller = reduce.with_small_program(workspace, found, seconds)
    return smaller, holder_of(workspace, smaller, existing)
