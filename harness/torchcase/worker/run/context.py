"""The record that a driver is given to run one program: its job, its recorder and its progress."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..protocol.calls import Raised
from ..protocol.jobs import ProgramJob
from ..record.progress import Progress
from ..record.recorder import Recorder


@dataclass(frozen=True)
class RunContext:
    """What a driver is given to run one program."""

    job: ProgramJob
    recorder: Recorder
    progress: Progress
    # Opens the debugger.
    on_error: Callable[[BaseException], None] | None

    def grad_mode(self) -> Any:
        """Returns the context in which the program's calls are made."""
        return contextlib.nullcontext() if self.job.grad else torch.no_grad()


def stops_rank(job: ProgramJob, raised: Raised | None) -> bool:
    """Says whether this exception ends a rank, whose next collective would meet the others' present one."""
    return bool(job.rank and raised and job.rank.may_raise not in raised.bases)
