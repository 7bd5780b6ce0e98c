"""Tries edits and drafts in order, several at once, and holds the best draft so far."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import TypeVar

from torchcase.experiment.pool import Pool
from torchcase.experiment.question import Result
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.trees import Edit
from torchcase.explore.shrink.writing import as_experiment
from torchcase.worker.protocol.exploring import Transcript

Move = TypeVar("Move")


class Search:
    def __init__(self, pool: Pool, on_change: Callable[[], None], on_best: Callable[[Draft], None]) -> None:
        self.pool = pool
        # Each of them has shown the finding.
        self.history: list[Draft] = []
        self._on_change = on_change
        self._on_best = on_best

    @property
    def best(self) -> Draft:
        return self.history[-1]

    def transcript(self, draft: Draft, mode: str) -> Transcript:
        return self.pool.transcript(as_experiment(replace(draft, mode=mode)))

    def take_first(self, drafts: Iterable[Draft]) -> bool:
        """Takes the first of these drafts that shows the finding, whatever its size."""
        remaining = iter(drafts)
        for _, draft in self._accepted(lambda: next(((None, one) for one in remaining), None)):
            self._take(draft)
            return True
        return False

    def take_first_smaller(self, drafts: Iterable[Draft]) -> bool:
        return self.take_first(filter(self._is_promising, drafts))

    def sweep(self, edits: Iterable[Edit], prunes: bool) -> None:
        """Tries each edit to the present best draft, on top of those that were kept before it."""
        base, remaining = self.best, iter(edits)
        kept: Edit = {}
        again: deque[Edit] = deque()

        def following() -> tuple[tuple[Edit, Draft], Draft] | None:
            for edit in itertools.chain((again.popleft() for _ in range(len(again))), remaining):
                if edit.keys() - kept.keys():
                    draft = base.edited({**edit, **kept}, prunes)
                    if self._is_promising(draft):
                        return (edit, self.best), draft
            return None

        for (edit, built_on), draft in self._accepted(following):
            if built_on is self.best:
                kept = {**edit, **kept}
                self._take(draft)
            else:
                again.append(edit)

    def _take(self, draft: Draft) -> None:
        self.history.append(draft)
        self._on_best(draft)

    def _is_promising(self, draft: Draft) -> bool:
        return draft.size < self.best.size and draft.unbound <= self.best.unbound

    def _accepted(self, following: Callable[[], tuple[Move, Draft] | None]) -> Iterator[tuple[Move, Draft]]:
        """Yields those that show the finding, in the order in which they were proposed."""
        asked: deque[tuple[Move, Draft, Future[Result]]] = deque()
        while True:
            self._on_change()
            running = [answer for *_, answer in asked if not answer.done()]
            if asked and asked[0][2].done():
                move, draft, answer = asked.popleft()
                if answer.result().verdict == "same":
                    yield move, draft
            # What is asked behind a success has to be asked again.
            elif len(running) < self.pool.width and not _has_success(asked) and (proposed := following()):
                asked.append((*proposed, self.pool.submit(as_experiment(proposed[1]))))
            elif asked:
                self.pool.wait(running)
            else:
                return


def _has_success(asked: Iterable[tuple[object, Draft, Future[Result]]]) -> bool:
    return any(answer.done() and answer.result().verdict == "same" for *_, answer in asked)
