"""Tells the host how far a job has come, in a way that survives a crash."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from ..protocol.calls import Site
from ..protocol.encoding import encode
from ..protocol.files import CANNOT_WRITE

_LIBC = ctypes.CDLL(None) if os.name == "posix" else None


class Progress:
    """Logs each stage that the job enters, and marks in stdout where each call starts and ends."""

    def __init__(self, file: Path | None, marker: str = "") -> None:
        self.stage = "import"
        self.call = 0
        # The site that is at work, in a script.
        self.site: Site | None = None
        # The job's own, which the host removes.
        self.folder = file.parent if file else None
        self._log = file.open("a", buffering=1) if file else None
        self._marker = marker.encode()
        # The program may close or redirect its own stdout.
        self._stdout = os.dup(1) if marker else None
        self._write(str(os.getpid()))
        self.enter(self.stage)

    def enter(self, stage: str, call: int = 0) -> None:
        self.stage, self.call = stage, call
        self._write(f"{stage} {call} {encode(self.site).decode() if self.site else 'null'}")

    def stop_logging(self) -> None:
        self._log = self._stdout = None

    def mark_stdout(self) -> None:
        flush_output()
        if self._stdout is not None:
            os.write(self._stdout, self._marker)

    def _write(self, line: str) -> None:
        if self._log:
            try:
                self._log.write(f"{line}\n")
            except OSError as error:
                give_up_writing(error)


def give_up_writing(error: OSError) -> NoReturn:
    """Ends the process at once: on its way up, the error would be taken for one of the program's."""
    with contextlib.suppress(OSError):
        os.write(2, f"\n{error.strerror or error}\n".encode())
    os._exit(CANNOT_WRITE)


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Sends stdout to stderr, where the user sees it and no check compares it."""
    flush_output()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        flush_output()
        os.dup2(stdout, 1)
        os.close(stdout)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if stream is not None:
                stream.flush()
    if _LIBC:
        _LIBC.fflush(None)
