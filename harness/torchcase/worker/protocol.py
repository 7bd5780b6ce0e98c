"""What the host asks of one process, and the files through which that process answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

JOB_FILE = "job.json"
ANSWER_FILE = "answer.json"
TENSOR_FILE = "tensors.bin"
# The process id, then a line for each stage entered: all that is left after a crash.
PROGRESS_FILE = "progress"
STACK_FILE = "stack"
# How many earlier calls' outputs are kept alive, to see whether a later one reuses their memory.
ALIASING_LOOK_BACK = 8


@dataclass(frozen=True)
class Job:
    # Empty when the host only asks about the interpreter, `device` and `packages`.
    case: str = ""
    mode: str = "eager"
    device: str = "cpu"
    packages: list[str] = field(default_factory=list)
    # CUDA_VISIBLE_DEVICES, where each xdist worker gets a GPU of its own.
    gpu: str = ""
    root: str = "."
    import_paths: list[str] = field(default_factory=list)
    compile: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    grad: bool = True
    # Eager's generator states after each call, so that a `calls` generator draws the same inputs here.
    generator_states: list[str] = field(default_factory=list)
    # The variations below gather evidence on a difference.
    float64: bool = False
    reseed: int = 0
    dirty_memory: bool = False
    # Whether it may fork from the warm server, which has imported the compiler and read its variables.
    warm: bool = True
    # Written to stdout before and after each call.
    marker: str = ""
    foreground: bool = False


class CaseError(Exception):
    """The case is wrong, whatever the mode. `header_word` leads to the header's line, if there is one."""

    def __init__(self, message: str, header_word: str = "") -> None:
        super().__init__(message)
        self.header_word = header_word


class Unsupported(Exception):
    """This torch release or machine lacks the mode or the device."""
