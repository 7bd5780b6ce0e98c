"""Counts what Dynamo captured, with the reason for each graph break and recompile."""

from __future__ import annotations

import itertools
import traceback
from types import CodeType
from typing import Any

from .. import torch_compat
from ..protocol.tracing import GraphEvent, Graphs
from . import cost, graph_events
from .graph_events import Encounter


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
        # In a script: the name of the program that is being called.
        self.program = ""
        self._abandoned: list[Encounter] = []
        self._fallbacks: set[str] = set()
        self._replays = itertools.count()
        # Dynamo's records by their ids, since a script may clear them away.
        self._counters: dict[int, Any] = {}
        self._breaks: dict[int, tuple[Any, Encounter]] = {}
        self._failed_guards: dict[int, tuple[CodeType, list[Any]]] = {}
        # The guards of each function's latest variant.
        self._guards: dict[CodeType, Any] = {}
        self._recompiles: list[GraphEvent] = []
        self._hears_recompiles = torch_compat.on_recompile(self._note_recompile)
        torch_compat.hook_backends(after=count_graph, route=_counting_nodes)
        torch_compat.around_compiles(cost.timing)
        torch_compat.before_reset(self.gather)
        torch_compat.on_cuda_replay(self._replays.__next__)
        torch_compat.on_fallback(self._fallbacks.add)
        torch_compat.start_graph_log(
            on_frame=self._guards.__setitem__,
            on_abandoned_frame=self._note_abandoned,
        )

    def gather(self) -> None:
        counter = torch_compat.graph_counter()
        self._counters[id(counter)] = counter
        for entry in torch_compat.graph_breaks():
            if id(entry) not in self._breaks:
                self._breaks[id(entry)] = (
                    entry,
                    Encounter(_gist(entry.reason), list(entry.user_stack), self.program),
                )
        self._failed_guards.update((id(entry[1]), entry) for entry in torch_compat.failed_guards())

    def summary(self) -> Graphs:
        self.gather()
        failed = [(code, str(guard)) for code, guards in self._failed_guards.values() for guard in guards]
        for code, guard in () if self._hears_recompiles else failed:
            self._note_recompile(code, guard)
        breaks = graph_events.graph_breaks([*self._abandoned, *(one for _, one in self._breaks.values())])
        return Graphs(
            count=sum(counter["unique_graphs"] for counter in self._counters.values()),
            breaks=tuple(breaks),
            recompiles=tuple(dict.fromkeys(f"{code.co_name}: {_gist(guard)}" for code, guard in failed)),
            events=(*breaks.values(), *self._recompiles),
            fallbacks=tuple(sorted(self._fallbacks)),
            cache_hits=torch_compat.graph_cache_hits(),
            cuda_replays=next(self._replays),
            others=_Totals.others,
        )

    def _note_abandoned(self, reason: str, frames: list[traceback.FrameSummary], in_loop: bool) -> None:
        self._abandoned.append(Encounter(_gist(reason), frames, self.program, in_loop))

    def _note_recompile(self, code: CodeType, failure: str) -> None:
        origins = torch_compat.guard_origins(self._guards.get(code, ()))
        callers = traceback.StackSummary.extract(traceback.walk_stack(None), lookup_lines=False)[::-1]
        self._recompiles.append(graph_events.recompile(code, failure, origins, callers))


def _counting_nodes(graph: Any, backend: Any) -> Any:
    cost.count_nodes(graph)
    return backend


def _gist(text: str) -> str:
    lines = [line.strip() for line in str(text).splitlines() if line.strip()]
    explained = [line.removeprefix("Explanation: ") for line in lines if line.startswith("Explanation: ")]
    return ": ".join([*lines[:1], *explained[:1]])
