"""Defines the error for what a user can put right, which is printed without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input or a broken set-up. The message names the file, the cause and the next step."""


def nearest(word: str, valid: Iterable[str]) -> str:
    """Write a sentence that offers the valid name closest to `word`, or all of them if none is close."""
    names = sorted(valid)
    close = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."
