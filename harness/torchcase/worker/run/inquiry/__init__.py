"""The worker's side of `locate` and `shrink`: compiles a range of operators, or writes a transcript."""

from __future__ import annotations

from collections.abc import Callable

from ...protocol.answer import Answer
from ..setting import Setting
from .splitting import GraphSplitter
from .transcribing import Transcriber


def inquiring(drive: Callable[[Setting], Answer]) -> Callable[[Setting], Answer]:
    def driven(setting: Setting) -> Answer:
        if wanted := setting.job.variant.operator_range:
            splitter = GraphSplitter(wanted, setting.recorder)
            answer = drive(setting)
            answer.operator_range = splitter.record
            return answer
        with Transcriber(setting).at_work() as transcript:
            answer = drive(setting)
        answer.transcript = transcript
        return answer

    return driven
