"""Opens pdb for `torchcase debug`, at a `breakpoint()` or after an exception."""

from __future__ import annotations

import os
import pdb
import sys
import traceback
from types import FrameType
from typing import Any


class _InUsersCode(pdb.Pdb):
    """A pdb that skips to the user's line, past Dynamo's after a `breakpoint()` in compiled code."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self._awaited = file

    def stop_here(self, frame: FrameType) -> bool:
        if frame.f_code.co_filename == self._awaited:
            self._awaited = ""
        return not self._awaited and super().stop_here(frame)

    def dispatch_call(self, frame: FrameType, arg: None) -> Any:
        # Stopping at the call itself would be too early: a resumed frame has yet to restore its variables.
        if frame.f_code.co_filename == self._awaited:
            return self.trace_dispatch
        return super().dispatch_call(frame, arg)


def install() -> None:
    def stop() -> None:
        caller = sys._getframe(1)
        _InUsersCode(caller.f_code.co_filename).set_trace(caller)

    sys.breakpointhook = stop


def post_mortem(error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt) or type(error).__name__ == "BdbQuit":
        os._exit(1)
    traceback.print_exception(type(error), error, error.__traceback__)
    pdb.post_mortem(error.__traceback__)
