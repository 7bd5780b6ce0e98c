"""Defines the exceptions with which a job ends without having run its program."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any

from .protocol.answer import SetupError


class CaseError(Exception):
    """The case or its settings are wrong, so the cell is an error. It takes the fields of a `SetupError`."""

    def __init__(self, message: str, **where: Any) -> None:
        super().__init__(message)
        self.setup_error = SetupError(message, **where)


class Unsupported(Exception):
    """This torch release or machine lacks the mode or the device."""


class NoDevice(Unsupported):
    """This machine lacks the device."""


def did_you_mean(word: str, valid: Iterable[str]) -> str:
    """Returns a sentence to append to a message, or nothing if no valid word is close."""
    close = difflib.get_close_matches(word, list(valid), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
