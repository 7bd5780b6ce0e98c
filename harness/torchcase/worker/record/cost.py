"""Adds up what compiling and exporting cost in this process."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any


class Totals:
    """The cost so far."""

    seconds = 0.0
    graph_nodes = 0


def start() -> None:
    """Forgets what the fork server spent on warming up."""
    Totals.seconds, Totals.graph_nodes = 0.0, 0


@contextlib.contextmanager
def timing() -> Iterator[None]:
    """Counts a block's CPU time, once even if such blocks are nested.

    Wall time would mostly measure how busy the machine is, and whether the C++ kernels were cached.
    """
    earlier, started = Totals.seconds, time.process_time()
    try:
        yield
    finally:
        Totals.seconds = earlier + time.process_time() - started


def count_nodes(graph_module: Any) -> None:
    Totals.graph_nodes += sum(node.op.startswith("call_") for node in graph_module.graph.nodes)
