"""Counts what Dynamo captured, with the reason for each graph break and recompile."""

from __future__ import annotations

import itertools
import traceback
from typing import Any

from .. import torch_compat
from ..protocol.tracing import Graphs
from .failure import format_frames


class _Totals:
    """The graphs that this process has compiled or exported."""

    graphs = 0
    # Those that Dynamo does not count, as from `aot_compile` or compiled autograd.
    others = 0


def graphs_made() -> int:
    """Counts this process's graphs since its `GraphLog` began. A script can clear Dynamo's count."""
    return _Totals.graphs


def count_graph(is_dynamos: bool = True) -> None:
    _Totals.graphs += 1
    _Totals.others += not is_dynamos


class GraphLog:
    """Reads Dynamo's own records. Wrapping the backend instead would change what is under test."""

    def __init__(self) -> None:
        self._abandoned: list[tuple[str, list[traceback.FrameSummary]]] = []
        self._fallbacks: set[str] = set()
        self._replays = itertools.count()
        # Dynamo's records by their ids, since a script may clear them away.
        self._counters: dict[int, Any] = {}
        self._breaks: dict[int, Any] = {}
        self._guards: dict[int, tuple[str, list[Any]]] = {}
        self._recompiles = itertools.count()
        self._counts_recompiles = torch_compat.on_recompile(self._recompiles.__next__)
        torch_compat.hook_backends(after=count_graph)
        torch_compat.before_reset(self.gather)
        torch_compat.on_cuda_replay(self._replays.__next__)
        torch_compat.on_fallback(self._fallbacks.add)
        torch_compat.start_graph_log(lambda reason, frames: self._abandoned.append((reason, frames)))

    def gather(self) -> None:
        counter = torch_compat.graph_counter()
        self._counters[id(counter)] = counter
        self._breaks.update((id(entry), entry) for entry in torch_compat.graph_breaks())
        self._guards.update((id(entry[1]), entry) for entry in torch_compat.failed_guards())

    def summary(self) -> Graphs:
        self.gather()
        resumed = ((entry.reason, list(entry.user_stack)) for entry in self._breaks.values())
        guards = [(name, str(guard)) for name, failed in self._guards.values() for guard in failed]
        # Dynamo meets a break inside a callee again in each frame on the way down, and on each restart.
        breaks = {
            format_frames(frames, limit=1) or _gist(reason): _gist(reason)
            for reason, frames in (*self._abandoned, *resumed)
        }
        return Graphs(
            count=sum(counter["unique_graphs"] for counter in self._counters.values()),
            breaks=tuple(
                reason if place == reason else f"{reason} at {place}" for place, reason in breaks.items()
            ),
            recompiles=tuple(f"{name}: {_gist(guard)}" for name, guard in dict.fromkeys(guards)),
            recompile_count=next(self._recompiles) if self._counts_recompiles else len(guards),
            fallbacks=tuple(sorted(self._fallbacks)),
            cache_hits=torch_compat.graph_cache_hits(),
            cuda_replays=next(self._replays),
            others=_Totals.others,
        )


def _gist(text: str) -> str:
    lines = [line.strip() for line in str(text).splitlines() if line.strip()]
    explained = [line.removeprefix("Explanation: ") for line in lines if line.startswith("Explanation: ")]
    return ": ".join([*lines[:1], *explained[:1]])
