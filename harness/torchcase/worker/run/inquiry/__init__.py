"""What `locate` and `shrink` ask of a run, beside its answer. Any driver can be asked."""

from __future__ import annotations

from collections.abc import Callable

from ...protocol.answer import Answer
from ..context import RunContext
from .cutting import Cutter
from .transcribing import Transcriber


def inquiring(drive: Callable[[RunContext], Answer]) -> Callable[[RunContext], Answer]:
    def driven(setting: RunContext) -> Answer:
        if cut := setting.job.variant.operator_range:
            cutter = Cutter(cut, setting.recorder)
            answer = drive(setting)
            answer.operator_range = cutter.record
            return answer
        with Transcriber(setting).at_work() as transcript:
            answer = drive(setting)
        answer.transcript = transcript
        return answer

    return driven
