"""Lets threads make their calls one at a time, since a record covers the whole process."""

from __future__ import annotations

import sys
import threading
import traceback

from ...record import failure

_POLL_SECONDS = 0.02
_PATIENCE = 10
_WAITING_MODULES = ("threading", "queue", "concurrent.futures")


class CallLock:
    """A lock that gives up when its holder is waiting for the thread that asks for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder = 0

    def acquire(self) -> bool:
        """Takes the lock, or returns False if the present call waits for other threads.

        The caller's call is then a part of that one.
        """
        waiting = 0
        while not self._lock.acquire(timeout=_POLL_SECONDS):
            waiting = waiting + 1 if self._holder_waits() else 0
            if waiting == _PATIENCE:
                return False
        self._holder = threading.get_ident()
        return True

    def release(self) -> None:
        self._lock.release()

    def _holder_waits(self) -> bool:
        """Says whether the holder waits in the program's code.

        Inductor also waits for threads, but those call no site.
        """
        top = sys._current_frames().get(self._holder)
        for frame, _ in traceback.walk_stack(top) if top else ():
            module = str(frame.f_globals.get("__name__"))
            if frame is top and module.startswith("torch.autograd"):
                # A device's backward pass runs in a thread of its own.
                return type(threading.current_thread()).__name__ == "_DummyThread"
            if not module.startswith(_WAITING_MODULES):
                is_programs = failure.is_users(frame.f_code.co_filename) or module.startswith("torch.nn.")
                return is_programs and frame is not top
        return False
