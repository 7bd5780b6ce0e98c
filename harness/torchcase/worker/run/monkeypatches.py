"""Notices when a program replaces one of torch's own functions.

A compiler that has warmed up remembers the original, so such a program must start from a cold one.
"""

from __future__ import annotations

from typing import Any

import torch

from ..record import failure

_MODULES = (torch, torch.nn.functional, torch.functional, torch.linalg, torch.fft, torch.special)
_CLASSES = (torch.Tensor, *(one for one in vars(torch.nn).values() if isinstance(one, type)))
_ORIGINALS: dict[Any, dict[str, Any]] = {}


def remember_originals() -> None:
    """Takes torch's functions as they are now for the originals. A patch before any warm-up does no harm."""
    _ORIGINALS.update((owner, dict(vars(owner))) for owner in (*_MODULES, *_CLASSES))


def first_patched() -> str:
    """Returns the dotted name of a function that the program has replaced, or an empty string."""
    for owner, originals in _ORIGINALS.items():
        if vars(owner) != originals:
            for name, value in vars(owner).items():
                if value is not originals.get(name) and _is_replacement(owner, name, value):
                    return f"{owner.__name__}.{name}"
    return ""


def _is_replacement(owner: Any, name: str, value: Any) -> bool:
    is_inherited = any(name in vars(base) for base in getattr(owner, "__mro__", ())[1:])
    # A test may spy on this one, which no graph holds.
    if name == "compile":
        return False
    if not (is_inherited or name in _ORIGINALS[owner]) or not (callable(value) or hasattr(value, "__get__")):
        return False
    code = getattr(value, "__code__", None)
    if code is None or failure.is_users(code.co_filename):
        return True
    # The compiler wraps some functions, and so do our hooks. A program would put another in their place.
    return any(value is other for originals in _ORIGINALS.values() for other in originals.values())


remember_originals()
