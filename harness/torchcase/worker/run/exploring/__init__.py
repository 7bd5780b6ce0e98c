"""The worker's side of `locate` and `shrink`: compiles a range of operators, or writes a transcript."""

from __future__ import annotations

from collections.abc import Callable

from ...protocol.answer import Answer
from ..context import RunContext
from .splitting import GraphSplitter
from .transcribing import Transcriber


def with_exploring(drive: Callable[[RunContext], Answer]) -> Callable[[RunContext], Answer]:
    """Wraps a driver, so that its answer also holds what the job's variant asks for."""

    def driven(context: RunContext) -> Answer:
        if wanted := context.job.variant.operator_range:
            splitter = GraphSplitter(wanted, context.recorder)
            answer = drive(context)
            answer.operator_range = splitter.record
            return answer
        with Transcriber(context).at_work() as transcript:
            answer = drive(context)
        answer.transcript = transcript
        return answer

    return driven
