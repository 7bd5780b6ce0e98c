"""Differentiates a script's call in a fork, which saves compiling it again in a further run.

The script's own process must not see that backward pass, which fires hooks, frees buffers and compiles.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from .. import torch_compat
from ..protocol.values import Node
from .progress import Progress
from .side_process import in_a_fork
from .tensors import TensorStore

# What a fork costs, with loading a backward graph that an earlier one has compiled.
_FORK_SECONDS = 0.1
# A fork that takes this much longer than the whole job so far is given up.
_PATIENCE_FACTOR = 3
_PATIENCE_SECONDS = 20


class ForkedBackward:
    """The forks of one run. None follows one that failed, since the further run is then needed anyway."""

    def __init__(self, calls: int, store: TensorStore, progress: Progress) -> None:
        """`calls` is how many there are to differentiate."""
        self._calls = calls
        self._store = store
        self._progress = progress
        self._started = time.monotonic()
        # The script has run no backward pass of its own since the last fork.
        self._is_behind = False

    def note_scripts_pass(self) -> None:
        self._is_behind = False

    def gradients(
        self, differentiate: Callable[[], dict[str, Node]], has_new_graph: bool
    ) -> dict[str, Node] | None:
        def work() -> dict[str, Node]:
            # The script's own backward pass must not find this one's graph.
            torch_compat.keep_graph_caches_in(f"{self._progress.folder}/forks")
            self._progress.stop_logging()
            with self._store.shared():
                return differentiate()

        # The further run would take about as long as this one has so far.
        spent, found = time.monotonic() - self._started, None
        is_worthwhile = self._calls > 0 and (self._calls - 1) * _FORK_SECONDS <= spent
        # A graph's backward pass may go wrong only the second time, which no fork would get to.
        if is_worthwhile and (has_new_graph or not self._is_behind):
            with self._store.shared():
                found = in_a_fork(work, _PATIENCE_SECONDS + round(_PATIENCE_FACTOR * spent))
        self._calls = 0 if found is None else self._calls - 1
        self._is_behind = True
        return found
