"""Knows when the user's code is waiting for an exception, inside `pytest.raises` or `assertRaises`."""

from __future__ import annotations

import sys
import traceback
from typing import Any

from ...record import failure
from ..sites.patches import Patches
from ..sites.registry import Function

_CONTEXTS = (
    "unittest.case:_AssertRaisesContext",
    "_pytest.python_api:RaisesContext",  # Up to pytest 8.3.
    "_pytest.raises:RaisesExc",
    "_pytest.raises:RaisesGroup",
)


class ExpectedErrors:
    """Counts the open blocks that expect an exception."""

    def __init__(self, patches: Patches) -> None:
        self._open = 0
        # A test that is marked `xfail` waits for one from start to end.
        self.always = False
        for context in _CONTEXTS:
            patches.hook(f"{context}.__enter__", self._enter)
            patches.hook(f"{context}.__exit__", self._exit)

    @property
    def now(self) -> bool:
        # `pytest.raises(Error, function)` opens no context before pytest 8.4.
        codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
        is_called = any(
            code.co_name == "raises" and failure.is_test_runner(code.co_filename) for code in codes
        )
        return self.always or self._open > 0 or is_called

    def _enter(self, original: Function, context: Any) -> Any:
        self._open += 1
        return original(context)

    def _exit(self, original: Function, *args: Any) -> Any:
        self._open -= 1
        return original(*args)
