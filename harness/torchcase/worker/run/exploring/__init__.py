"""The worker's side of `locate`, `shrink` and `find`: compiles a range of operators, or notes what ran."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ... import torch_compat
from ...protocol.answer import Answer
from ..context import RunContext
from .operator_log import OperatorLogger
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
        if context.job.variant.logs_operators:
            logger = OperatorLogger(lambda: context.progress.stage == "call")
            torch_compat.on_lowering(logger.note)
            with logger if context.job.recipe.is_eager else contextlib.nullcontext():
                answer = drive(context)
            answer.operators = logger.log
            return answer
        with Transcriber(context).at_work() as transcript:
            answer = drive(context)
        answer.transcript = transcript
        return answer

    return driven
