"""The two ways in which a job ends without having run its program."""

from __future__ import annotations

from typing import Any

from .protocol.answer import SetupError


class CaseError(Exception):
    """Takes the fields of a `SetupError`."""

    def __init__(self, message: str, **where: Any) -> None:
        super().__init__(message)
        self.setup_error = SetupError(message, **where)


class Unsupported(Exception):
    """This torch release or machine lacks the mode or the device."""


class NoDevice(Unsupported):
    pass
