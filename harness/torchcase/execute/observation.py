"""Defines what the host knows about a process that ran a job: its answer, its output, or how it died."""

import math
import mmap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.calls import Site
from torchcase.worker.protocol.values import Tensor

DeathKind = Literal["signal", "exit", "server", "timeout", "memory", "left"]
# Each message has two parts: the words that are the same on every machine, and the rest. The same fault may
# give SIGFPE or SIGABRT, depending on the libraries that are loaded.
DEATHS: dict[DeathKind, tuple[str, str]] = {
    "signal": ("the process died", " from {actual}"),
    "exit": ("the process exited with status {actual} before it was done", ""),
    "server": ("the process died", " together with its fork server, twice"),
    "timeout": ("the process was still running", " after {actual} s"),
    "memory": ("the process outgrew its limit of {actual} MiB", ""),
    # A rank that was ended because another had failed.
    "left": ("the process was still running", " when another rank gave up waiting for it"),
}


@dataclass(frozen=True)
class Printed:
    """What one call printed. `text` is bounded, while `size` and `digest` cover all of it."""

    text: bytes
    size: int
    digest: str

    @property
    def is_whole(self) -> bool:
        return len(self.text) == self.size


@dataclass(frozen=True)
class Death:
    """How a process ended without an answer: it crashed, exited, or went over a limit."""

    kind: DeathKind
    # The signal, the exit status or the limit.
    actual: str = ""
    # How far it had come.
    stage: str = ""
    call: int = 0
    stack: str = ""
    site: Site | None = None
    # Whether it was inside torch.distributed or the like, and so waiting for another rank.
    is_waiting: bool = False

    @property
    def cause(self) -> str:
        return "".join(DEATHS[self.kind]).format(actual=self.actual)


@dataclass(frozen=True)
class Observation:
    """All that one process left. The checks compare a mode's observation with eager's."""

    answer: Answer
    tensor_bytes: bytes | mmap.mmap = b""
    # None when stdout went to the terminal.
    printed: Sequence[Printed] | None = None
    printed_expected_text: bool = False
    # stdout and stderr, bounded, for people.
    output: str = ""
    death: Death | None = None
    # In a mode that tests the graph caches: the process before this one, which filled them.
    first_run: "Observation | None" = None
    # For a rank: how many collectives it started in each process group.
    collectives: Mapping[str, int] = field(default_factory=dict)
    # For a job that runs no program: its `REPLY_FILE`.
    reply: bytes = b""

    @property
    def completed(self) -> bool:
        return not (self.death or self.answer.setup_error or self.answer.unsupported)

    @property
    def drew_random_numbers(self) -> bool:
        return any(call.generator != call.generator_before for call in self.answer.calls)

    def as_differentiated(self) -> "Observation | None":
        """Returns a script's plain run as if it had differentiated its calls, if a fork did so."""
        answer = self.answer
        if answer.script is None or all(call.forked_gradients is None for call in answer.calls):
            return None
        calls = [replace(call, gradients=call.forked_gradients) for call in answer.calls]
        return replace(self, answer=replace(answer, calls=calls)).without_checkpoints()

    def without_checkpoints(self) -> "Observation":
        """Returns the run without what a script holds between its calls."""
        record = self.answer.script
        return replace(self, answer=replace(self.answer, script=record and replace(record, checkpoints=[])))

    def release(self) -> None:
        """Gives back the mapped pages that were read, which count towards the host's memory."""
        if isinstance(self.tensor_bytes, mmap.mmap):
            self.tensor_bytes.madvise(mmap.MADV_DONTNEED)

    def array(self, tensor: Tensor) -> Any:
        """Returns a recorded tensor's elements as a NumPy array."""
        import numpy

        assert tensor.elements is not None
        count = math.prod(tensor.shape)
        flat = numpy.frombuffer(self.tensor_bytes, tensor.elements.dtype, count, tensor.elements.offset)
        return flat.reshape(tensor.shape)
