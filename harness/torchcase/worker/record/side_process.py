"""Does a piece of work in a fork of this process, which leaves this one's private memory as it is."""

from __future__ import annotations

import contextlib
import ctypes
import os
import pickle
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

Result = TypeVar("Result")
_OMP_PAUSE_SOFT = 1
# No program needs the threads that pytest's plugins and progress bars start.
NEEDLESS_THREADS = ("pytest_", "tqdm")


def in_a_fork(work: Callable[[], Result], seconds: float) -> Result | None:
    """Returns what `work` returns. It is None if that raises, crashes or takes longer, or no fork is safe."""
    if sys.platform != "linux" or _has_other_threads() or not _stop_openmp_threads():
        return None
    reading, writing = os.pipe()
    # From Python 3.12, a fork warns of any other thread.
    with os.fdopen(reading, "rb") as pipe, warnings.catch_warnings(), contextlib.suppress(OSError):
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        try:
            pid = os.fork()
            if not pid:
                _work_and_exit(work, seconds, writing)
        finally:
            os.close(writing)
        reply = pipe.read()
        return None if os.waitpid(pid, 0)[1] or not reply else pickle.loads(reply)
    return None


def _work_and_exit(work: Callable[[], object], seconds: float, writing: int) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        with os.fdopen(writing, "wb") as pipe:
            pickle.dump(work(), pipe)
        status = 0
    finally:
        os._exit(status)


def _has_other_threads() -> bool:
    others = (one for one in threading.enumerate() if one is not threading.main_thread())
    return not all(type(one).__module__.startswith(NEEDLESS_THREADS) for one in others)


def _stop_openmp_threads() -> bool:
    """Ends OpenMP's idle threads, for which a fork would wait for ever. They start again when needed."""
    libraries = set(
        re.findall(r"(?m)/.*/lib[gi]?omp[^/\n]*$", Path("/proc/self/maps").read_text(errors="replace"))
    )
    try:
        return all(ctypes.CDLL(name).omp_pause_resource_all(_OMP_PAUSE_SOFT) == 0 for name in libraries)
    except (AttributeError, OSError):  # Older wheels of torch bring one from before OpenMP 5.
        return False
