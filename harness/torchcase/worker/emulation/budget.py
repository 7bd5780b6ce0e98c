"""Limits the interpreter's work, so that its slowness is never reported as the program's `timeout`.

It counts steps, so that every machine decides alike and at once. Only on a busy one may the clock decide.
"""

from __future__ import annotations

import time

from .errors import CannotEmulate

# A step is one operation, on up to this many elements. It takes 2 to 10 microseconds.
ELEMENTS_PER_STEP = 1000
_STEPS_PER_SECOND = 50_000
# Of the `timeout`. The rest is for recording the results.
_LATEST_SHARE = 0.7


class Budget:
    """The steps that all kernels of one process may take together."""

    def __init__(self, timeout: float) -> None:
        self.spent = 0
        self._timeout = timeout
        self._limit = timeout * _STEPS_PER_SECOND
        self._deadline = time.monotonic() + _LATEST_SHARE * timeout

    def spend(self, steps: int) -> None:
        self.spent += steps
        self.expect(0)

    def expect(self, steps: float) -> None:
        """Refuses at once if this many further steps would be too many."""
        if self.spent + steps > self._limit or time.monotonic() > self._deadline:
            raise CannotEmulate(
                f"the inputs are too large to interpret in a `timeout` of {self._timeout:g} s, or a loop is "
                "endless. Make them smaller, or raise it"
            )
