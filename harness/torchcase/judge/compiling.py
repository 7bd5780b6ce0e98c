"""Turns what the worker saw of compiling into the records that a baseline is compared with."""

import re
import zlib
from collections import Counter

from torchcase.case.declaration import Header
from torchcase.checks.base.words import shorten
from torchcase.checks.compare.tree import tensors_in
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.calls import Call
from torchcase.worker.protocol.tracing import Graphs
from torchcase_reports.formats.compiling import BUDGET_KEYS, Cost, GraphEvent, GraphLog
from torchcase_reports.formats.volatile import without_noise
from torchcase_reports.triage.grouping import grouped

_MAX_TEXT = 160
# Dynamo gives a branch on a tensor one name in the outermost function, and another in those that it calls.
_BRANCH = re.compile(r"^(generic_jump|Data-dependent branching).*")
# It differs from one recompile to the next.
_GUARDED_VALUE = re.compile(r"\d+|(?<===).*")
# So many buckets hold the digests of the calls, however many there are.
_BUCKETS = 256


def graph_log(graphs: Graphs, answer: Answer, header: Header) -> GraphLog:
    programs = tuple(dict.fromkeys(call.site.name for call in answer.calls if call.site))
    alike = grouped(
        ((one.kind, one.file, one.line, _GUARDED_VALUE.sub("", one.reason)), one) for one in graphs.events
    )
    events = tuple(
        GraphEvent(
            first.kind,
            shorten(_BRANCH.sub("Data-dependent branching", without_noise(first.reason)), _MAX_TEXT),
            first.file,
            first.line,
            first.function,
            shorten(first.statement, _MAX_TEXT),
            count=sum(one.count for one in (first, *later)),
            caller=first.caller,
            in_loop=first.in_loop,
            met_in=first.met_in if len(programs) > 1 else (),
        )
        for first, *later in alike.values()
    )
    budgets = {key: getattr(header, key) for key in ("max_graphs", *BUDGET_KEYS.values())}
    return GraphLog(
        events,
        dict(Counter(map(_digest, answer.calls))),
        programs,
        {key: limit for key, limit in budgets.items() if limit is not None},
    )


def cost(answer: Answer) -> Cost | None:
    process = answer.process
    if not process.compile_seconds:
        return None
    seconds, memory = round(process.compile_seconds, 2), process.peak_memory // 2**20
    return Cost(seconds, memory, process.graph_nodes, process.kernels)


def _digest(call: Call) -> str:
    """Digests what a test chooses about a call. It holds no name, and none of the model's tensors."""
    given = {path: call.before.get(path, node) for path, node in call.inputs.items()}
    tensors = sorted(str((one.dtype, one.shape, one.requires_grad)) for _, one in tensors_in(given))
    return f"{zlib.crc32(repr((tensors, call.circumstances)).encode()) % _BUCKETS:02x}"
