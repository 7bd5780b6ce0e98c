"""Says whether drafts still show the finding, as many at once as there are processes."""

import contextlib
import multiprocessing
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent import futures
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from torchcase.explore.shrink import probe
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.probe import Standard
from torchcase.explore.shrink.writing import trial_text
from torchcase.worker.protocol.exploring import Transcript


class OutOfTime(Exception):
    pass


class Oracle:
    def __init__(self, pool: futures.Executor, width: int, deadline: float | None) -> None:
        self.width = width
        self._pool = pool
        self._deadline = deadline
        self._asked: dict[tuple[str, str], Future[bool]] = {}

    @property
    def runs(self) -> int:
        return len(self._asked)

    def ask(self, draft: Draft) -> Future[bool]:
        question = trial_text(draft), draft.mode
        if question not in self._asked:
            self._asked[question] = self._pool.submit(probe.accepts, *question)
        return self._asked[question]

    def accepts_afresh(self, text: str, mode: str, times: int) -> bool:
        answers = [self._pool.submit(probe.accepts, text, mode) for _ in range(times)]
        self.wait(answers, futures.ALL_COMPLETED)
        return all(answer.result() for answer in answers)

    def transcript(self, draft: Draft, mode: str) -> Transcript:
        answer = self._pool.submit(probe.transcript, trial_text(draft), mode)
        self.wait([answer])
        return answer.result()

    def new_exception(self, draft: Draft) -> str:
        answer = self._pool.submit(probe.new_exception, trial_text(draft))
        self.wait([answer])
        return answer.result()

    def wait(self, answers: Iterable[Future[Any]], until: str = futures.FIRST_COMPLETED) -> None:
        """Raises OutOfTime."""
        futures.wait(answers, self._deadline and max(0, self._deadline - time.monotonic()), until)
        if self._deadline and time.monotonic() >= self._deadline:
            raise OutOfTime


@contextlib.contextmanager
def started_oracle(standard: Standard, mode: str, width: int, deadline: float | None) -> Iterator[Oracle]:
    with tempfile.TemporaryDirectory(prefix="torchcase-shrink-", ignore_cleanup_errors=True) as scratch:
        others = set(multiprocessing.active_children())
        context = multiprocessing.get_context("spawn")
        with futures.ProcessPoolExecutor(
            width, context, probe.start, (standard, Path(scratch), mode)
        ) as pool:
            try:
                # Each starts a process, whose server then boots while the caller prepares drafts.
                for _ in range(width):
                    pool.submit(time.sleep, 0)
                yield Oracle(pool, width, deadline)
            finally:
                for child in set(multiprocessing.active_children()) - others:
                    child.terminate()
