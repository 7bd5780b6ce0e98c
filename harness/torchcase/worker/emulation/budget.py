"""Limits the interpreter's work. It counts steps and not seconds, so that every machine decides alike."""

from __future__ import annotations

from .errors import CannotEmulate

# A step is one operation, on up to this many elements. It takes about 4 microseconds.
ELEMENTS_PER_STEP = 1000
# So the interpreter may use about a third of a case's time limit.
_STEPS_PER_SECOND = 80_000


class Budget:
    """The steps that all kernels of one process may take together."""

    def __init__(self, timeout: float) -> None:
        self.spent = 0
        self._timeout = timeout
        self._limit = timeout * _STEPS_PER_SECOND

    def spend(self, steps: int) -> None:
        self.spent += steps
        self.expect(0)

    def expect(self, steps: float) -> None:
        """Refuses at once if this many further steps would be too many."""
        if self.spent + steps > self._limit:
            raise CannotEmulate(
                f"the inputs are too large to interpret in a `timeout` of {self._timeout:g} s. "
                "Make them smaller, or raise it"
            )
