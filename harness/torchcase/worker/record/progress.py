"""Tells the host how far a job has come, in a way that survives a crash."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from pathlib import Path


class Progress:
    def __init__(self, file: Path | None, marker: str = "") -> None:
        self.stage = "import"
        self._log = file.open("a", buffering=1) if file else None
        self._marker = marker.encode()
        # The program may close or redirect its own stdout.
        self._stdout = os.dup(1) if marker else None
        self._write(str(os.getpid()))
        self.enter(self.stage)

    def enter(self, stage: str, call: int = 0) -> None:
        self.stage = stage
        self._write(f"{stage} {call}")

    def mark_stdout(self) -> None:
        flush_output()
        if self._stdout is not None:
            os.write(self._stdout, self._marker)

    def _write(self, line: str) -> None:
        if self._log:
            self._log.write(f"{line}\n")


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if stream is not None:
                stream.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)
